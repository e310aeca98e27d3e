#include "api/prompt_gate.h"

namespace tandem {

void PromptGate::add(Router& router, const PromptRoute& route) const {
  const auto admit = [gate = *this, route](HttpRequest request,
                                           const std::shared_ptr<Exchange>& exchange) {
    const PromptCall call{
        gate.model_, exchange,
        std::make_shared<RequestRecord>(gate.traffic_, route.path, route.generates),
        route.error_response};
    try {
      gate.require_key(request);
      call.record->admit(gate.model_.engine());
    } catch (const RequestError& error) {
      return call.refuse(error);
    }
    call.prepare([route, call, body = std::move(request.body)] {
      route.start(JsonDocument(body).root(), call);
    });
  };
  router.add("POST", std::string(route.path), Lane::kNetwork, admit);
}

void PromptGate::require_key(const HttpRequest& request) const {
  if (api_key_.empty() || request.has_bearer_token(api_key_)) return;
  throw RequestError(Refusal::kUnauthorized,
                     "the API key is missing or wrong. Send it as 'Authorization: Bearer KEY'");
}

}  // namespace tandem
