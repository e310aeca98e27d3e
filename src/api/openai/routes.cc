#include "api/openai/routes.h"

#include "api/json_writer.h"
#include "api/openai/chat.h"
#include "api/openai/completion.h"
#include "api/openai/errors.h"
#include "api/openai/parameters.h"

namespace tandem::openai {
namespace {

using SharedExchange = std::shared_ptr<Exchange>;

constexpr std::string_view kModelPrefix = "/v1/models/";

HttpHandler reporting_errors(HttpHandler handler) {
  return
      [handler = std::move(handler)](const HttpRequest& request, const SharedExchange& exchange) {
        try {
          handler(request, exchange);
        } catch (const RequestError& error) {
          exchange->respond(error_response(error));
        } catch (const Error& error) {
          exchange->respond(status_response(400, error.what()));
        }
      };
}

HttpHandler prompt_route(decltype(&start_chat) start, const ServedModel& model,
                         const std::string& api_key) {
  return reporting_errors([start, &model, api_key](const HttpRequest& request,
                                                   const SharedExchange& exchange) {
    if (!api_key.empty() && !request.has_bearer_token(api_key)) {
      throw RequestError("the API key is missing or wrong. Send it as 'Authorization: Bearer KEY'",
                         "", "invalid_api_key", 401);
    }
    if (!model.engine().healthy()) return exchange->respond(unhealthy_response());
    start(JsonDocument(request.body).root(), model, exchange);
  });
}

void write_model(JsonWriter& json, std::string_view name, const ServedModel& model) {
  json.begin_object();
  json.key("id").string(name);
  json.key("object").string("model");
  json.key("created").integer(model.created());
  json.key("owned_by").string("tandem");
  json.key("max_model_len").integer(model.engine().limits().max_total_tokens);
  json.end_object();
}

HttpResponse list_models(const ServedModel& model) {
  JsonWriter json;
  json.begin_object().key("object").string("list").key("data").begin_array();
  for (const std::string& name : model.names()) write_model(json, name, model);
  return {.body = json.end_array().end_object().text()};
}

HttpResponse describe_model(std::string_view name, const ServedModel& model) {
  if (name.empty()) return list_models(model);
  if (!model.is_named(name)) refuse_unknown_model(name, model);
  JsonWriter json;
  write_model(json, name, model);
  return {.body = json.text()};
}

}  // namespace

void add_routes(Router& router, const ServedModel& model, const std::string& api_key) {
  router.add("POST", "/v1/chat/completions", Lane::kWorker,
             prompt_route(start_chat, model, api_key));
  router.add("POST", "/v1/completions", Lane::kWorker,
             prompt_route(start_completion, model, api_key));
  router.add("GET", "/v1/models", Lane::kNetwork,
             [&model](const HttpRequest&, const SharedExchange& exchange) {
               exchange->respond(list_models(model));
             });
  router.add("GET", fmt::format("{}*", kModelPrefix), Lane::kNetwork,
             reporting_errors([&model](const HttpRequest& request, const SharedExchange& exchange) {
               exchange->respond(describe_model(request.path.substr(kModelPrefix.size()), model));
             }));
}

}  // namespace tandem::openai
