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
  void (*start)(const JsonField& body, const PromptCall& call);
  HttpResponse (*error_response)(const RequestError& error);
  bool generates = true;
};

// Stands before every route that takes a prompt, in every wire format. It checks the key, the
// engine's health and the load before a body is parsed, so that a refusal is quick under any load.
class PromptGate {
 public:
  // Without `api_keys`, it lets everyone in.
  PromptGate(const ServedModel& model, std::shared_ptr<Traffic> traffic,
             std::vector<std::string> api_keys)
      : model_(model), traffic_(std::move(traffic)), api_keys_(std::move(api_keys)) {}

  void add(Router& router, const PromptRoute& route) const;

 private:
  void admit(const PromptRoute& route, HttpRequest request,
             const std::shared_ptr<Exchange>& exchange) const;

  const ServedModel& model_;
  std::shared_ptr<Traffic> traffic_;
  std::vector<std::string> api_keys_;
  std::shared_ptr<IgnoredFields> ignored_ = std::make_shared<IgnoredFields>();
};

}  // namespace tandem
