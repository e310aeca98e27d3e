#include "api/openai/routes.h"

#include "api/json_writer.h"
#include "api/openai/chat.h"
#include "api/openai/completion.h"
#include "api/openai/errors.h"
#include "api/openai/parameters.h"

namespace tandem::openai {
namespace {

constexpr std::string_view kModelPrefix = "/v1/models/";

void write_model(JsonWriter& json, std::string_view name, const ServedModel& model) {
  const int adapter = *model.find_adapter(name);
  json.begin_object();
  json.key("id").string(name);
  json.key("object").string("model");
  json.key("created").integer(model.created());
  json.key("owned_by").string("tandem");
  json.key("max_model_len").integer(model.engine().limits().context(adapter));
  if (adapter != 0) json.key("parent").string(model.names().front());
  json.end_object();
}

HttpResponse list_models(const ServedModel& model) {
  JsonWriter json;
  json.begin_object().key("object").string("list").key("data").begin_array();
  for (const std::string& name : model.names()) write_model(json, name, model);
  for (const std::string& name : model.adapters()) write_model(json, name, model);
  return {.body = json.end_array().end_object().text()};
}

HttpResponse describe_model(std::string_view name, const ServedModel& model) {
  if (name.empty()) return list_models(model);
  if (!model.find_adapter(name)) return error_response(unknown_model(name, model));
  JsonWriter json;
  write_model(json, name, model);
  return {.body = json.text()};
}

}  // namespace

void add_routes(Router& router, const PromptGate& gate, const ServedModel& model) {
  gate.add(router, {"/v1/chat/completions", start_chat, error_response});
  gate.add(router, {"/v1/completions", start_completion, error_response});
  router.add_page("/v1/models", [&model] { return list_models(model); });
  router.add("GET", fmt::format("{}*", kModelPrefix), Lane::kNetwork,
             [&model](const HttpRequest& request, const std::shared_ptr<Exchange>& exchange) {
               exchange->respond(describe_model(request.path.substr(kModelPrefix.size()), model));
             });
}

}  // namespace tandem::openai
