#pragma once

#include <span>
#include <string>

#include "http/message.h"

namespace tandem {

// The headers that let a browser's page read the reply: none unless its origin is among
// `allowed_origins`, where "*" stands for all. For a preflight, they also allow the real request.
HttpHeaders cors_headers(const HttpRequest& request, std::span<const std::string> allowed_origins);

bool is_preflight(const HttpRequest& request);

}  // namespace tandem
