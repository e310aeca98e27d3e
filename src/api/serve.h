#pragma once

#include <string>

#include "api/served_model.h"
#include "http/listener.h"
#include "http/router.h"

namespace tandem {

struct ApiOptions {
  std::string api_key;  // if not empty, routes that take a prompt need it as a Bearer token
};

// Every route of every wire format. `model` must outlive the server that is given them.
Router make_api_router(const ServedModel& model, const ApiOptions& options);

// Logs "listening on URL", and serves every route until SIGINT or SIGTERM. When it returns, open
// requests have been cancelled.
void serve_api(HttpListener listener, const ServedModel& model, const ApiOptions& options);

}  // namespace tandem
