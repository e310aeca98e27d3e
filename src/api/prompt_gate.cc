#include "api/prompt_gate.h"

#include <limits>
#include <nlohmann/json.hpp>

#include "api/api_keys.h"
#include "api/summary_log.h"

namespace tandem {
namespace {

// TGI's requests may have such a field among their parameters.
JsonField find_shared_field(const JsonField& body, std::string_view name) {
  const JsonField parameters = body["parameters"];
  const bool nested = !body[name] && parameters && parameters.json()->is_object();
  return (nested ? parameters : body)[name];
}

// Whose prefix cache a request uses.
Sha256 read_cache_salt(const JsonField& body, std::string_view key) {
  const JsonField salt = find_shared_field(body, "cache_salt");
  return sha256_of({key, salt.is_active() ? salt.string() : ""});
}

int read_priority(const JsonField& body) {
  using Limits = std::numeric_limits<int>;
  return find_shared_field(body, "priority").integer_or(0, Limits::min(), Limits::max());
}

}  // namespace

struct PromptGate::Route {
  std::function<void(const JsonField& body, const ApiCall& call, std::string_view key)> start;
  HttpResponse (*error_response)(const RequestError& error);
  ModelTask task = ModelTask::kGenerate;
  // A route that only tokenizes takes a generating route's body, and passes most of it over.
  bool runs_the_model = true;
  bool takes_any_model = false;
};

void PromptGate::add(Router& router, const PromptRoute& route) const {
  const auto start = [route](const JsonField& body, const ApiCall& call, std::string_view key) {
    const ServedModel& model = *call.lease->generator();
    RequestRecord::require_working(model.engine());
    route.start(body, {call, model, read_cache_salt(body, key), read_priority(body)});
  };
  add_route(
      router, route.path,
      {start, route.error_response, ModelTask::kGenerate, route.generates, route.takes_any_model});
}

void PromptGate::add(Router& router, const EncoderRoute& route) const {
  const auto start = [route](const JsonField& body, const ApiCall& call, std::string_view /*key*/) {
    route.start(body, {call, *call.lease->encoder()});
  };
  add_route(router, route.path, {start, route.error_response, route.task});
}

std::string_view PromptGate::require_key(const HttpRequest& request) const {
  if (const auto key = find_key(api_keys_, request)) return *key;
  throw RequestError(Refusal::kUnauthorized,
                     "the API key is missing or wrong. Send it as 'Authorization: Bearer KEY'");
}

void PromptGate::add_route(Router& router, std::string_view path, Route route) const {
  router.add("POST", std::string(path), Lane::kNetwork,
             [gate = *this, route = std::move(route)](HttpRequest request,
                                                      const std::shared_ptr<Exchange>& exchange) {
               gate.admit(route, std::move(request), exchange);
             });
}

void PromptGate::admit(const Route& route, HttpRequest request,
                       const std::shared_ptr<Exchange>& exchange) const {
  const ApiCall call{exchange,
                     std::make_shared<RequestRecord>(
                         traffic_, route.runs_the_model && route.task == ModelTask::kGenerate,
                         log_summary_to(std::move(request.log))),
                     route.error_response};
  std::string key;
  try {
    key = require_key(request);
    const ServedModel* only = models_.is_fixed() ? models_.peek(0)->generator() : nullptr;
    call.record->admit(only != nullptr ? &only->engine() : nullptr);
  } catch (const RequestError& error) {
    return call.refuse(error);
  }
  call.prepare([gate = *this, route, call, key, body = std::move(request.body)] {
    const JsonDocument document(body);
    const auto start = [=, ignored = gate.ignored_](ModelLease lease) {
      ApiCall with_model = call;
      with_model.lease = std::move(lease);
      const auto read = [&](const JsonField& root) {
        if (!gate.models_.is_fixed()) root["model"];  // which has chosen the model
        route.start(root, with_model, key);
      };
      route.runs_the_model ? ignored->watch(document, read) : read(document.root());
    };
    const auto later = [start, call](ModelLease lease, const std::string& failure) {
      if (lease == nullptr) return call.refuse({Refusal::kUnavailable, failure});
      call.prepare([start, lease = std::move(lease)] { start(lease); });
    };
    if (ModelLease lease = gate.models_.acquire(
            gate.choose_model(route, document.root()["model"]),
            {later, [exchange = call.exchange] { return exchange->abandoned(); }}))
      start(std::move(lease));
  });
}

int PromptGate::choose_model(const Route& route, const JsonField& name) const {
  const std::optional<int> usual = models_.first_for(route.task);
  const std::string_view task = kTaskNames[static_cast<int>(route.task)];
  if (!usual) {
    throw RequestError(
        Refusal::kUnsupported,
        fmt::format("this server has no model that can {}. Name one more in `tandem serve`", task),
        "model");
  }
  // Each route has its own way with names that the only model lacks.
  if (models_.is_fixed() && route.task == ModelTask::kGenerate) return *usual;
  if (!name || is_placeholder_name(name.string())) return *usual;
  const std::optional<int> named = models_.find(name.string());
  if (!named && route.takes_any_model) return *usual;
  if (!named) throw unknown_model(name.string(), models_);
  if (models_.card(*named).task != route.task) {
    name.refuse(fmt::format("names a model that cannot {}. '{}' can", task,
                            models_.card(*usual).names.front()));
  }
  return *named;
}

RequestError unknown_model(std::string_view name, const ModelRegistry& models) {
  const ModelCard first = models.card(0);
  const char* others = models.size() > 1        ? ", and the others that /v1/models lists"
                       : first.adapters.empty() ? ""
                                                : ", and the adapters that /v1/models lists";
  return {Refusal::kUnknownModel,
          fmt::format("the model '{}' does not exist here. This server has '{}'{}", name,
                      first.names.front(), others),
          "model"};
}

}  // namespace tandem
