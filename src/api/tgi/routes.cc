#include "api/tgi/routes.h"

#include "api/device_json.h"
#include "api/openai/chat.h"
#include "api/openai/completion.h"
#include "api/tgi/errors.h"
#include "api/tgi/generate.h"
#include "api/tgi/tokenize.h"

namespace tandem::tgi {
namespace {

void generate(const JsonField& body, const PromptCall& call) { start_generate(body, call, {}); }

void generate_stream(const JsonField& body, const PromptCall& call) {
  start_generate(body, call, {.streamed = true});
}

void generate_compatibly(const JsonField& body, const PromptCall& call) {
  start_generate(body, call, {.streamed = body["stream"].boolean_or(false), .compatible = true});
}

// SageMaker has one route, and the body tells what it is for.
void invoke(const JsonField& body, const PromptCall& call) {
  if (body["inputs"]) return generate_compatibly(body, call);
  if (body["messages"]) return openai::start_chat(body, call);
  if (body["prompt"]) return openai::start_completion(body, call);
  body.refuse("must have 'inputs', 'messages' or 'prompt'");
}

HttpResponse describe(const ServedModel& model, int workers) {
  const ApiLimits& limits = model.limits();
  JsonWriter json;
  json.begin_object().key("model_id").string(model.names().front());
  json.key("model_sha").string_or_null(model.commit());
  json.key("model_pipeline_tag").string("text-generation");
  json.key("max_concurrent_requests").integer(limits.max_concurrent_requests);
  json.key("max_best_of").integer(limits.max_best_of);
  json.key("max_stop_sequences").integer(limits.max_stop_sequences);
  json.key("max_input_tokens").integer(model.max_input_tokens());
  json.key("max_total_tokens").integer(model.engine().limits().max_total_tokens);
  json.key("validation_workers").integer(workers);
  json.key("max_client_batch_size").integer(limits.max_client_batch_size);
  json.key("router").string("tandem").key("version").string(TANDEM_VERSION);
  write_device(json, model.engine().device());
  json.key("sha").null().key("docker_label").null().key("ranks").begin_array();
  for (const auto& [host, first_layer, end_layer] : model.engine().cluster().ranks) {
    json.begin_object().key("host").string(host).key("first_layer").integer(first_layer);
    json.key("layers").integer(end_layer - first_layer).end_object();
  }
  json.end_array().end_object();
  return {.body = std::move(json).text()};
}

}  // namespace

void add_routes(Router& router, const PromptGate& gate, const ServedModel& model, int workers) {
  gate.add(router, {"/", generate_compatibly, error_response});
  gate.add(router, {"/generate", generate, error_response});
  gate.add(router, {"/generate_stream", generate_stream, error_response});
  gate.add(router, {"/invocations", invoke, error_response});
  gate.add(router, {"/tokenize", tokenize, error_response, false});
  gate.add(router, {"/chat_tokenize", tokenize_chat, error_response, false});
  router.add_page("/info", [&model, workers] { return describe(model, workers); });
}

}  // namespace tandem::tgi
