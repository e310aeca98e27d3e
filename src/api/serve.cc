#include "api/serve.h"

#include "api/api_keys.h"
#include "api/openai/errors.h"
#include "api/openai/routes.h"
#include "api/page/routes.h"
#include "api/tgi/errors.h"
#include "api/tgi/routes.h"
#include "base/log.h"

namespace tandem {
namespace {

using SharedExchange = std::shared_ptr<Exchange>;

HttpResponse status_response(std::string_view path, int status, std::string_view message) {
  HttpResponse response = path.starts_with("/v1") ? openai::status_response(status, message)
                                                  : tgi::status_response(status, message);
  response.reason = message;
  return response;
}

HttpOptions http_options(const ApiOptions& options) {
  HttpOptions http = options.http;
  if (!options.logs_polls) http.quiet_paths = {"/live", "/health", "/ping", "/metrics", "/info"};
  // Whoever lacks a key must not use up the room for large bodies.
  http.wants_body = [keys = options.api_keys](const HttpRequest& head) {
    return find_key(keys, head).has_value();
  };
  return http;
}

HttpResponse empty_response() { return {.content_type = "text/plain"}; }

Router make_live_router() {
  Router router(status_response);
  router.add_page("/live", empty_response);
  return router;
}

Router make_loading_router() {
  Router router = make_live_router();
  static constexpr std::string_view kLoading = "the model is still loading";
  page::add_routes(router, [] { return status_response("/", 503, kLoading); });
  const auto refuse = [](const HttpRequest& request, const SharedExchange& exchange) {
    exchange->respond(status_response(request.path, 503, kLoading));
  };
  for (const char* method : {"GET", "POST"}) router.add(method, "/*", Lane::kNetwork, refuse);
  return router;
}

}  // namespace

ApiServer::ApiServer(HttpListener listener, ApiOptions options)
    : options_(std::move(options)),
      url_(listener.url()),
      server_(std::move(listener), make_loading_router(), http_options(options_)) {}

void ApiServer::serve(const ServedModel& model) {
  const auto traffic = std::make_shared<Traffic>(model);
  traffic_ = traffic;
  model.engine().observe([traffic](const StepReport& step) { traffic->metrics.add_step(step); });

  Router router = make_live_router();
  const auto health = [&model, traffic] {
    return model.engine().healthy() && !traffic->draining ? empty_response()
                                                          : status_response("/", 503, "unhealthy");
  };
  for (const char* path : {"/health", "/ping"}) router.add_page(path, health);
  page::add_routes(router, health);
  router.add_page("/metrics", [&model, traffic] {
    traffic->metrics.set_restarts(model.engine().cluster().restarts);
    traffic->metrics.set_device(model.engine().device());
    return HttpResponse{.content_type = "text/plain; version=0.0.4; charset=utf-8",
                        .body = traffic->metrics.text()};
  });
  const PromptGate gate(model, traffic, options_.api_keys);
  openai::add_routes(router, gate, model);
  tgi::add_routes(router, gate, model, options_.http.workers);
  server_.set_router(std::move(router));
}

void ApiServer::wait() {
  server_.stop_on_signals([traffic = traffic_] {
    traffic->draining = true;
    log_info("draining {} open request(s)", traffic->open_choices.load());
  });
  log_info("listening on {}", url_);
  server_.wait();
  log_info("stopping");
}

}  // namespace tandem
