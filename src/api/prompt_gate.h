#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "api/ignored_fields.h"
#include "api/json_reader.h"
#include "api/prompt_call.h"
#include "http/router.h"
#include "service/request_error.h"

namespace tandem {

struct PromptRoute {
  std::string_view path;  // a literal
  // Runs on a worker. A bad request throws before anything is sent.
  std::function<void(const JsonField& body, const PromptCall& call)> start;
  HttpResponse (*error_response)(const RequestError& error);
  bool generates = true;
  // Its clients send names of their own, which then stand for the first model that generates.
  bool takes_any_model = false;
};

struct EncoderRoute {
  std::string_view path;
  void (*start)(const JsonField& body, const EncoderCall& call);
  HttpResponse (*error_response)(const RequestError& error);
  ModelTask task = ModelTask::kEmbed;
};

// Stands before every route that takes a prompt, in every wire format. It checks the key, the
// engine's health and the load before a body is parsed, so that a refusal is quick under any load.
// Then it finds the model that the body names, and waits for it to be loaded.
class PromptGate {
 public:
  // Without `api_keys`, it lets everyone in.
  PromptGate(const ModelRegistry& models, std::shared_ptr<Traffic> traffic,
             std::vector<std::string> api_keys)
      : models_(models), traffic_(std::move(traffic)), api_keys_(std::move(api_keys)) {}

  void add(Router& router, const PromptRoute& route) const;
  void add(Router& router, const EncoderRoute& route) const;
  // The key that the request bears, for a route that needs no model. Throws a RequestError.
  std::string_view require_key(const HttpRequest& request) const;

 private:
  struct Route;

  void add_route(Router& router, std::string_view path, Route route) const;
  void admit(const Route& route, HttpRequest request,
             const std::shared_ptr<Exchange>& exchange) const;
  int choose_model(const Route& route, const JsonField& name) const;

  const ModelRegistry& models_;
  std::shared_ptr<Traffic> traffic_;
  std::vector<std::string> api_keys_;
  std::shared_ptr<IgnoredFields> ignored_ = std::make_shared<IgnoredFields>();
};

RequestError unknown_model(std::string_view name, const ModelRegistry& models);

}  // namespace tandem
