#pragma once

#include <string>

#include "api/served_model.h"
#include "http/listener.h"

namespace tandem {

struct ApiOptions {
  std::string api_key;  // if not empty, routes that take a prompt need it as a Bearer token
};

// Logs "listening on URL", and serves every route until SIGINT or SIGTERM. When it returns, open
// requests have been cancelled.
void serve_api(HttpListener listener, const ServedModel& model, const ApiOptions& options);

}  // namespace tandem
