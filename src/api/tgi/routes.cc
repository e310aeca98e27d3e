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

// Of the model that a request without a name gets. It loads none.
HttpResponse describe(const ModelRegistry& models, const ApiLimits& limits, int workers) {
  const int index = models.first_for(ModelTask::kGenerate).value_or(0);
  const ModelCard card = models.card(index);
  const ModelLease lease = models.peek(index);
  const Engine* engine =
      lease && lease->generator() != nullptr ? &lease->generator()->engine() : nullptr;
  constexpr std::string_view kPipelines[] = {"text-generation", "feature-extraction",
                                             "text-ranking"};
  const int context = card.contexts.front();
  const int most_input = card.task == ModelTask::kGenerate ? context - 1 : context;
  JsonWriter json;
  json.begin_object().key("model_id").string(card.names.front());
  json.key("model_sha").string_or_null(card.commit);
  json.key("model_pipeline_tag").string(kPipelines[static_cast<int>(card.task)]);
  json.key("max_concurrent_requests").integer(limits.max_concurrent_requests);
  json.key("max_best_of").integer(limits.max_best_of);
  json.key("max_stop_sequences").integer(limits.max_stop_sequences);
  json.key("max_input_tokens")
      .integer(std::min(most_input, limits.max_input_tokens.value_or(most_input)));
  json.key("max_total_tokens").integer(context);
  json.key("validation_workers").integer(workers);
  json.key("max_client_batch_size").integer(limits.max_client_batch_size);
  json.key("router").string("tandem").key("version").string(TANDEM_VERSION);
  write_device(json, engine != nullptr ? engine->device() : DeviceStatus());
  json.key("sha").null().key("docker_label").null().key("ranks").begin_array();
  const ClusterStatus cluster = engine != nullptr ? engine->cluster() : ClusterStatus();
  for (const auto& [host, first_layer, end_layer, device] : cluster.ranks) {
    json.begin_object().key("host").string(host).key("first_layer").integer(first_layer);
    json.key("layers").integer(end_layer - first_layer).key("device").string(device).end_object();
  }
  json.end_array().end_object();
  return {.body = std::move(json).text()};
}

}  // namespace

void add_routes(Router& router, const PromptGate& gate, const ModelRegistry& models,
                const ApiLimits& limits, int workers) {
  gate.add(router, {"/", generate_compatibly, error_response});
  gate.add(router, {"/generate", generate, error_response});
  gate.add(router, {"/generate_stream", generate_stream, error_response});
  gate.add(router, {"/invocations", invoke, error_response});
  gate.add(router, {"/chat_tokenize", tokenize_chat, error_response, false});
  router.add_page("/info",
                  [&models, limits, workers] { return describe(models, limits, workers); });
}

}  // namespace tandem::tgi
