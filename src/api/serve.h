#pragma once

#include <memory>
#include <string>
#include <vector>

#include "http/server.h"
#include "service/model_registry.h"
#include "service/request_record.h"
#include "service/served_model.h"

namespace tandem {

struct ApiOptions {
  // If there are any, routes that take a prompt need one, as a Bearer token or as x-api-key.
  std::vector<std::string> api_keys;
  HttpOptions http;
  bool logs_polls = false;  // of health, metrics and /info, even if they succeed
};

// Every route of every wire format. `models` must outlive it.
Router make_api_router(const ModelRegistry& models, const ApiLimits& limits,
                       const ApiOptions& options, const std::shared_ptr<Traffic>& traffic);

// The server of those routes. It listens from the start, so that a
// supervisor can tell a process that is loading from one that is dead: until serve(), /live answers
// 200 and all else 503.
class ApiServer {
 public:
  ApiServer(HttpListener listener, ApiOptions options);

  // What it serves must outlive this object, or the return of wait().
  void serve(const ModelRegistry& models, const ApiLimits& limits);
  void serve(const ServedModel& model) { serve(only_model_.emplace(model), model.limits()); }
  // Logs "listening on URL", and returns after SIGINT, or once open requests are over after
  // SIGTERM.
  void wait();

 private:
  ApiOptions options_;
  std::string url_;
  std::shared_ptr<Traffic> traffic_;
  std::optional<ModelRegistry> only_model_;
  HttpServer server_;
};

}  // namespace tandem
