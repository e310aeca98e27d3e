#include "api/serve.h"

#include "api/anthropic/errors.h"
#include "api/anthropic/routes.h"
#include "api/api_keys.h"
#include "api/editors/errors.h"
#include "api/editors/routes.h"
#include "api/embeddings/routes.h"
#include "api/ollama/errors.h"
#include "api/ollama/routes.h"
#include "api/openai/errors.h"
#include "api/openai/routes.h"
#include "api/page/routes.h"
#include "api/responses/routes.h"
#include "api/tgi/errors.h"
#include "api/tgi/routes.h"
#include "base/log.h"

namespace tandem {
namespace {

using SharedExchange = std::shared_ptr<Exchange>;

auto error_format_of(std::string_view path) {
  if (path.starts_with("/v1/messages")) return anthropic::status_response;
  if (path.starts_with("/v1")) return openai::status_response;
  if (path.starts_with("/api/")) return ollama::status_response;
  return path == "/infill" ? &editors::status_response : &tgi::status_response;
}

HttpResponse status_response(std::string_view path, int status, std::string_view message) {
  HttpResponse response = error_format_of(path)(status, message);
  response.reason = message;
  return response;
}

HttpOptions http_options(const ApiOptions& options) {
  HttpOptions http = options.http;
  if (!options.logs_polls)
    http.quiet_paths = {"/live", "/health",   "/ping",   "/metrics",
                        "/info", "/api/tags", "/api/ps", "/api/version"};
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

std::string metrics_label(const ModelRegistry& models, const ModelCard& card) {
  return models.is_fixed() ? "" : card.names.front();
}

bool are_healthy(const ModelRegistry& models) {
  for (int index = 0; index < models.size(); ++index) {
    if (const ModelLease model = models.peek(index); model && !model->healthy()) return false;
  }
  return true;
}

HttpResponse report_metrics(const ModelRegistry& models, Metrics& metrics) {
  for (int index = 0; index < models.size(); ++index) {
    const std::string label = metrics_label(models, models.card(index));
    const ModelLease model = models.peek(index);
    metrics.set_loaded(label, model != nullptr);
    if (model == nullptr || model->generator() == nullptr) continue;
    const Engine& engine = model->generator()->engine();
    metrics.set_restarts(label, engine.cluster().restarts);
    metrics.set_device(label, engine.device());
  }
  return {.content_type = "text/plain; version=0.0.4; charset=utf-8", .body = metrics.text()};
}

}  // namespace

Router make_api_router(const ModelRegistry& models, const ApiLimits& limits,
                       const ApiOptions& options, const std::shared_ptr<Traffic>& traffic) {
  models.observe([&models, traffic](const ModelCard& card, const ResidentModel& model) {
    if (model.generator() == nullptr) return;
    Engine& engine = model.generator()->engine();
    const StepObserver watch =
        traffic->metrics.watch_engine(metrics_label(models, card), engine.limits().kv_cache_tokens);
    engine.observe([traffic, watch](const StepReport& step) { watch(step); });
  });

  Router router = make_live_router();
  const auto health = [&models, traffic] {
    return are_healthy(models) && !traffic->draining ? empty_response()
                                                     : status_response("/", 503, "unhealthy");
  };
  for (const char* path : {"/health", "/ping"}) router.add_page(path, health);
  page::add_routes(router, health);
  router.add_page("/metrics",
                  [&models, traffic] { return report_metrics(models, traffic->metrics); });
  const PromptGate gate(models, traffic, options.api_keys);
  openai::add_routes(router, gate, models);
  responses::add_routes(router, gate);
  anthropic::add_routes(router, gate);
  ollama::add_routes(router, gate, models);
  editors::add_routes(router, gate);
  tgi::add_routes(router, gate, models, limits, options.http.workers);
  embeddings::add_routes(router, gate);
  return router;
}

ApiServer::ApiServer(HttpListener listener, ApiOptions options)
    : options_(std::move(options)),
      url_(listener.url(options_.http.tls.has_value())),
      server_(std::move(listener), make_loading_router(), http_options(options_)) {}

void ApiServer::serve(const ModelRegistry& models, const ApiLimits& limits) {
  traffic_ = std::make_shared<Traffic>(limits);
  server_.set_router(make_api_router(models, limits, options_, traffic_));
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
