#include "api/prompt_gate.h"

namespace tandem {
namespace {

Outcome outcome_of(const RequestError& error) {
  if (error.status() == 401) return Outcome::kUnauthorized;
  if (error.status() == 429) return Outcome::kOverloaded;
  if (error.status() == 503) return Outcome::kUnavailable;
  const bool by_template = dynamic_cast<const TemplateError*>(&error) != nullptr;
  return by_template ? Outcome::kTemplate : Outcome::kValidation;
}

void refuse(const PromptRoute& route, const PromptCall& call, const RequestError& error) {
  HttpResponse response = route.error_response(error);
  if (error.status() == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (error.status() == 429) response.headers.emplace_back("Retry-After", "1");
  call.record->end(outcome_of(error));
  call.exchange->respond(std::move(response));
}

void start(const PromptRoute& route, const PromptCall& call, std::string_view body) {
  if (call.exchange->abandoned()) return;
  try {
    route.start(JsonDocument(body).root(), call);
  } catch (const RequestError& error) {
    refuse(route, call, error);
  } catch (const FieldError& error) {
    refuse(route, call, RequestError(error));
  } catch (const Error& error) {
    refuse(route, call, {error.what(), ""});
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
      gate.require_entry(request);
      call.record->require_room();
    } catch (const RequestError& error) {
      return refuse(route, call, error);
    }
    exchange->post(Lane::kWorker,
                   [route, call, body = std::move(request.body)] { start(route, call, body); });
  };
  router.add("POST", std::string(route.path), Lane::kNetwork, admit);
}

void PromptGate::require_entry(const HttpRequest& request) const {
  if (!api_key_.empty() && !request.has_bearer_token(api_key_)) {
    throw RequestError("the API key is missing or wrong. Send it as 'Authorization: Bearer KEY'",
                       "", "invalid_api_key", 401);
  }
  if (traffic_->draining) throw RequestError("the server is shutting down", "", "", 503);
  if (!model_.engine().takes_requests()) {
    throw RequestError("the engine has failed or is stuck; see the server's log", "", "", 503);
  }
}

}  // namespace tandem
