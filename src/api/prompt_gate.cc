#include "api/prompt_gate.h"

#include <nlohmann/json.hpp>

#include "api/api_keys.h"
#include "api/summary_log.h"

namespace tandem {
namespace {

// Whose prefix cache a request uses. TGI's requests may have the field among their parameters.
Sha256 read_cache_salt(const JsonField& body, std::string_view key) {
  const JsonField parameters = body["parameters"];
  const bool nested = !body["cache_salt"] && parameters && parameters.json()->is_object();
  const JsonField salt = (nested ? parameters : body)["cache_salt"];
  return sha256_of({key, salt.is_active() ? salt.string() : ""});
}

}  // namespace

void PromptGate::add(Router& router, const PromptRoute& route) const {
  router.add("POST", std::string(route.path), Lane::kNetwork,
             [gate = *this, route](HttpRequest request, const std::shared_ptr<Exchange>& exchange) {
               gate.admit(route, std::move(request), exchange);
             });
}

void PromptGate::admit(const PromptRoute& route, HttpRequest request,
                       const std::shared_ptr<Exchange>& exchange) const {
  const PromptCall call{model_, exchange,
                        std::make_shared<RequestRecord>(traffic_, route.generates,
                                                        log_summary_to(std::move(request.log))),
                        route.error_response};
  const std::optional<std::string_view> key = find_key(api_keys_, request);
  if (!key) {
    return call.refuse({Refusal::kUnauthorized,
                        "the API key is missing or wrong. Send it as 'Authorization: Bearer KEY'"});
  }
  try {
    call.record->admit(model_.engine());
  } catch (const RequestError& error) {
    return call.refuse(error);
  }
  call.prepare([route, salted = call, ignored = ignored_, key = std::string(*key),
                body = std::move(request.body)]() mutable {
    const JsonDocument document(body);
    const auto start = [&](const JsonField& root) {
      salted.cache_salt = read_cache_salt(root, key);
      route.start(root, salted);
    };
    // A route that only tokenizes takes a generating route's body, and passes most of it over.
    route.generates ? ignored->watch(document, start) : start(document.root());
  });
}

}  // namespace tandem
