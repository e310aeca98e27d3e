#include "api/serve.h"

#include "api/openai/errors.h"
#include "api/openai/routes.h"
#include "base/log.h"
#include "http/server.h"

namespace tandem {

Router make_api_router(const ServedModel& model, const ApiOptions& options) {
  Router router(openai::status_response);
  router.add("GET", "/health", Lane::kNetwork,
             [&model](const HttpRequest&, const std::shared_ptr<Exchange>& exchange) {
               exchange->respond(model.engine().healthy()
                                     ? HttpResponse{.body = R"({"status":"ok"})"}
                                     : openai::unhealthy_response());
             });
  openai::add_routes(router, model, options.api_key);
  return router;
}

void serve_api(HttpListener listener, const ServedModel& model, const ApiOptions& options) {
  const std::string url = listener.url();
  HttpServer server(std::move(listener), make_api_router(model, options),
                    {.stop_on_signals = true});
  log_info("listening on {}", url);
  server.wait();
  log_info("stopping");
}

}  // namespace tandem
