#pragma once

#include <memory>
#include <string>
#include <string_view>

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
  // An empty `api_key` lets everyone in.
  PromptGate(const ServedModel& model, std::shared_ptr<Traffic> traffic, std::string api_key)
      : model_(model), traffic_(std::move(traffic)), api_key_(std::move(api_key)) {}

  void add(Router& router, const PromptRoute& route) const;

 private:
  void require_key(const HttpRequest& request) const;

  const ServedModel& model_;
  std::shared_ptr<Traffic> traffic_;
  std::string api_key_;
};

}  // namespace tandem
