#include "http/router.h"

#include <fmt/core.h>

namespace tandem {

bool Router::Route::matches(std::string_view request_path) const {
  if (!path.ends_with('*')) return request_path == path;
  return request_path.starts_with(std::string_view(path).substr(0, path.size() - 1));
}

void Router::add(std::string method, std::string path, Lane lane, HttpHandler handler) {
  routes_.push_back({std::move(method), std::move(path), lane, std::move(handler)});
}

void Router::dispatch(HttpRequest request, const std::shared_ptr<Exchange>& exchange) const {
  std::string allowed;
  for (const Route& route : routes_) {
    if (!route.matches(request.path)) continue;
    if (route.method == request.method || (route.method == "GET" && request.method == "HEAD")) {
      exchange->post(route.lane, [&route, request = std::move(request), exchange] {
        if (!exchange->abandoned()) route.handler(request, exchange);
      });
      return;
    }
    allowed += (allowed.empty() ? "" : ", ") + route.method;
  }
  if (allowed.empty()) {
    exchange->respond(error(404, fmt::format("there is no route {}", request.path)));
    return;
  }
  HttpResponse response =
      error(405, fmt::format("{} takes {}, not {}", request.path, allowed, request.method));
  response.headers.emplace_back("Allow", allowed);
  exchange->respond(std::move(response));
}

}  // namespace tandem
