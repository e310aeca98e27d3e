#include "http/router.h"

#include <fmt/core.h>

namespace tandem {

bool Router::Route::matches(std::string_view request_path) const {
  if (!path.ends_with('*')) return request_path == path;
  return request_path.starts_with(std::string_view(path).substr(0, path.size() - 1));
}

void Router::add(std::string method, std::string path, Lane lane, HttpHandler handler) {
  routes_.push_back(std::make_shared<const Route>(
      Route{std::move(method), std::move(path), lane, std::move(handler)}));
}

void Router::add_page(std::string path, std::function<HttpResponse()> make) {
  add("GET", std::move(path), Lane::kNetwork,
      [make = std::move(make)](const HttpRequest&, const std::shared_ptr<Exchange>& exchange) {
        exchange->respond(make());
      });
}

void Router::dispatch(HttpRequest request, const std::shared_ptr<Exchange>& exchange) const {
  std::string allowed;
  for (const auto& route : routes_) {
    if (!route->matches(request.path)) continue;
    if (route->method == request.method || (route->method == "GET" && request.method == "HEAD")) {
      exchange->post(route->lane, [route, request = std::move(request), exchange]() mutable {
        if (!exchange->abandoned()) route->handler(std::move(request), exchange);
      });
      return;
    }
    allowed += (allowed.empty() ? "" : ", ") + route->method;
  }
  const std::string& path = request.path;
  if (allowed.empty()) {
    exchange->respond(error(path, 404, fmt::format("there is no route {}", path)));
    return;
  }
  HttpResponse response =
      error(path, 405, fmt::format("{} takes {}, not {}", path, allowed, request.method));
  response.headers.emplace_back("Allow", allowed);
  exchange->respond(std::move(response));
}

}  // namespace tandem
