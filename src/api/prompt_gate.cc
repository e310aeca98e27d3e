#include "api/prompt_gate.h"

namespace tandem {
namespace {

Outcome outcome_of(Refusal refusal) {
  switch (refusal) {
    case Refusal::kUnauthorized:
      return Outcome::kUnauthorized;
    case Refusal::kOverloaded:
      return Outcome::kOverloaded;
    case Refusal::kUnavailable:
      return Outcome::kUnavailable;
    case Refusal::kTemplate:
      return Outcome::kTemplate;
    default:
      return Outcome::kValidation;
  }
}

void refuse(const PromptRoute& route, const PromptCall& call, const RequestError& error) {
  HttpResponse response = route.error_response(error);
  const Refusal refusal = error.refusal();
  if (refusal == Refusal::kUnauthorized)
    response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (refusal == Refusal::kOverloaded) response.headers.emplace_back("Retry-After", "1");
  call.record->end(outcome_of(refusal));
  call.exchange->respond(std::move(response));
}

void start(const PromptRoute& route, const PromptCall& call, std::string_view body) {
  if (call.exchange->abandoned()) return;
  try {
    route.start(JsonDocument(body).root(), call);
  } catch (const RequestError& error) {
    refuse(route, call, error);
  } catch (const FieldError& error) {
    refuse(route, call, {Refusal::kInvalid, error});
  } catch (const Error& error) {
    refuse(route, call, {Refusal::kInvalid, error.what()});
  }
}

}  // namespace

void PromptGate::add(Router& router, const PromptRoute& route) const {
  const auto admit = [gate = *this, route](HttpRequest request,
                                           const std::shared_ptr<Exchange>& exchange) {
    const PromptCall call{
        gate.model_, exchange,
        std::make_shared<RequestRecord>(gate.traffic_, route.path, route.generates)};
    try {
      gate.require_key(request);
      call.record->admit(gate.model_.engine());
    } catch (const RequestError& error) {
      return refuse(route, call, error);
    }
    exchange->post(Lane::kWorker,
                   [route, call, body = std::move(request.body)] { start(route, call, body); });
  };
  router.add("POST", std::string(route.path), Lane::kNetwork, admit);
}

void PromptGate::require_key(const HttpRequest& request) const {
  if (api_key_.empty() || request.has_bearer_token(api_key_)) return;
  throw RequestError(Refusal::kUnauthorized,
                     "the API key is missing or wrong. Send it as 'Authorization: Bearer KEY'");
}

}  // namespace tandem
