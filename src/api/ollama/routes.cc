#include "api/ollama/routes.h"

#include "api/ollama/errors.h"
#include "api/ollama/models.h"
#include "api/ollama/requests.h"

namespace tandem::ollama {
namespace {

HttpResponse show(const HttpRequest& request, const PromptGate& gate, const ModelRegistry& models) {
  try {
    gate.require_key(request);
    const JsonDocument document(request.body);
    const JsonField body = document.root();
    // Older clients send `name`.
    return show_model(body[body["model"] || !body["name"] ? "model" : "name"].string(), models);
  } catch (const RequestError& error) {
    return error_response(error);
  } catch (const FieldError& error) {
    return status_response(400, error.what());
  }
}

}  // namespace

void add_routes(Router& router, const PromptGate& gate, const ModelRegistry& models) {
  gate.add(router, {"/api/chat", start_chat, error_response});
  gate.add(router, {"/api/generate", start_generate, error_response});
  router.add(
      "POST", "/api/show", Lane::kWorker,
      [gate, &models](const HttpRequest& request, const std::shared_ptr<Exchange>& exchange) {
        exchange->respond(show(request, gate, models));
      });
  router.add_page("/api/tags", [&models] { return list_models(models); });
  router.add_page("/api/ps", [&models] { return list_loaded_models(models); });
  // Clients choose features by it, so it is that of an Ollama with the same ones, not Tandem's.
  router.add_page("/api/version", [] { return HttpResponse{.body = R"({"version":"0.13.0"})"}; });
}

}  // namespace tandem::ollama
