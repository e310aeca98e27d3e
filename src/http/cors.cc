#include "http/cors.h"

#include <algorithm>

namespace tandem {

HttpHeaders cors_headers(const HttpRequest& request, std::span<const std::string> allowed_origins) {
  if (allowed_origins.empty()) return {};
  HttpHeaders headers = {{"Vary", "Origin"}};
  const std::string_view origin = request.header("Origin");
  const auto allowed = std::ranges::find_if(
      allowed_origins, [&](const std::string& each) { return each == "*" || each == origin; });
  if (origin.empty() || allowed == allowed_origins.end()) return headers;

  headers.emplace_back("Access-Control-Allow-Origin", *allowed);
  if (is_preflight(request)) {
    headers.emplace_back("Access-Control-Allow-Methods", "GET, POST");
    headers.emplace_back("Access-Control-Allow-Headers",
                         request.header("Access-Control-Request-Headers"));
    headers.emplace_back("Access-Control-Max-Age", "600");
  } else {
    headers.emplace_back("Access-Control-Expose-Headers", "*");
  }
  return headers;
}

bool is_preflight(const HttpRequest& request) {
  return request.method == "OPTIONS" && !request.header("Access-Control-Request-Method").empty();
}

}  // namespace tandem
