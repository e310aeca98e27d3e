#include "api/openai/routes.h"

#include "api/json_writer.h"
#include "api/openai/chat.h"
#include "api/openai/completion.h"
#include "api/openai/errors.h"

namespace tandem::openai {
namespace {

constexpr std::string_view kModelPrefix = "/v1/models/";

void write_model(JsonWriter& json, std::string_view name, const ModelRegistry& models, int index) {
  const ModelCard card = models.card(index);
  const std::size_t adapter = card.adapter_named(name);
  json.begin_object();
  json.key("id").string(name);
  json.key("object").string("model");
  json.key("created").integer(card.created);
  json.key("owned_by").string("tandem");
  json.key("max_model_len").integer(card.contexts[adapter]);
  if (adapter != 0) json.key("parent").string(card.names.front());
  if (adapter == 0 && name != card.names.front()) json.key("alias_of").string(card.names.front());
  json.key("task").string(kTaskNames[static_cast<int>(card.task)]);
  json.key("loaded").boolean(models.peek(index) != nullptr);
  json.end_object();
}

HttpResponse list_models(const ModelRegistry& models) {
  JsonWriter json;
  json.begin_object().key("object").string("list").key("data").begin_array();
  for (int index = 0; index < models.size(); ++index) {
    const ModelCard card = models.card(index);
    for (const std::string& name : card.names) write_model(json, name, models, index);
    for (const std::string& name : card.adapters) write_model(json, name, models, index);
  }
  return {.body = json.end_array().end_object().text()};
}

HttpResponse describe_model(std::string_view name, const ModelRegistry& models) {
  if (name.empty()) return list_models(models);
  const std::optional<int> index = models.find(name);
  if (!index) return error_response(unknown_model(name, models));
  JsonWriter json;
  write_model(json, name, models, *index);
  return {.body = json.text()};
}

}  // namespace

void add_routes(Router& router, const PromptGate& gate, const ModelRegistry& models) {
  gate.add(router, {"/v1/chat/completions", start_chat, error_response});
  gate.add(router, {"/v1/completions", start_completion, error_response});
  router.add_page("/v1/models", [&models] { return list_models(models); });
  router.add("GET", fmt::format("{}*", kModelPrefix), Lane::kNetwork,
             [&models](const HttpRequest& request, const std::shared_ptr<Exchange>& exchange) {
               exchange->respond(describe_model(request.path.substr(kModelPrefix.size()), models));
             });
}

}  // namespace tandem::openai
