#include "api/ollama/models.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "api/json_writer.h"
#include "api/ollama/timestamp.h"
#include "api/prompt_gate.h"

namespace tandem::ollama {
namespace {

// A loaded model leaves only when its memory is needed.
constexpr std::string_view kNever = "2200-01-01T00:00:00Z";

// Clients tell models apart by it. It does not cover the weights.
std::string digest_of(const ModelCard& card, std::string_view name) {
  return fmt::format("{:02x}", fmt::join(sha256_of({name, card.commit, card.precision}), ""));
}

void write_details(JsonWriter& json, const ModelCard& card) {
  const double millions = static_cast<double>(card.parameters) / 1e6;
  json.key("details").begin_object().key("parent_model").string("").key("format").string("");
  json.key("family").string(card.family);
  json.key("families").begin_array().string(card.family).end_array();
  json.key("parameter_size")
      .string(millions < 1000 ? fmt::format("{:.0f}M", millions)
                              : fmt::format("{:.1f}B", millions / 1000));
  json.key("quantization_level").string(card.precision).end_object();
}

// Leaves the object open.
void begin_entry(JsonWriter& json, const ModelCard& card, std::string_view name) {
  json.begin_object().key("name").string(name).key("model").string(name);
  json.key("digest").string(digest_of(card, name));
  write_details(json, card);
}

std::vector<std::string_view> capabilities_of(const ModelCard& card, const ModelLease& lease) {
  if (card.task == ModelTask::kEmbed) return {"embedding"};
  if (card.task == ModelTask::kRerank) return {};
  const TextAbilities abilities = lease ? abilities_of(*lease->generator()) : card.read_abilities();
  std::vector<std::string_view> capabilities = {"completion"};
  if (abilities.chats) capabilities.emplace_back("tools");
  if (abilities.thinks) capabilities.emplace_back("thinking");
  if (abilities.fills_in_the_middle) capabilities.emplace_back("insert");
  return capabilities;
}

}  // namespace

HttpResponse list_models(const ModelRegistry& models) {
  JsonWriter json;
  json.begin_object().key("models").begin_array();
  for (int index = 0; index < models.size(); ++index) {
    const ModelCard card = models.card(index);
    if (card.task == ModelTask::kRerank) continue;  // Ollama has no route for it
    for (const auto* names : {&card.names, &card.adapters}) {
      for (const std::string& name : *names) {
        begin_entry(json, card, name);
        json.key("modified_at").string(timestamp(card.created));
        json.key("size").integer(card.weight_bytes).end_object();
      }
    }
  }
  return {.body = json.end_array().end_object().text()};
}

HttpResponse list_loaded_models(const ModelRegistry& models) {
  JsonWriter json;
  json.begin_object().key("models").begin_array();
  for (int index = 0; index < models.size(); ++index) {
    if (models.peek(index) == nullptr) continue;
    const ModelCard card = models.card(index);
    begin_entry(json, card, card.names.front());
    json.key("size").integer(std::max(card.memory_bytes, card.weight_bytes));
    json.key("expires_at").string(kNever);
    json.key("context_length").integer(card.contexts.front()).end_object();
  }
  return {.body = json.end_array().end_object().text()};
}

HttpResponse show_model(std::string_view name, const ModelRegistry& models) {
  const std::optional<int> index = models.find(name);
  if (!index) throw unknown_model(name, models);
  const ModelCard card = models.card(*index);
  const int context = card.contexts[card.adapter_named(name)];
  const std::vector<std::string_view> capabilities = capabilities_of(card, models.peek(*index));
  JsonWriter json;
  json.begin_object().key("modified_at").string(timestamp(card.created));
  // Continue reads the context from the first, and fills in the middle if the second has .Suffix.
  json.key("parameters").string(fmt::format("num_ctx {}", context));
  const bool inserts = std::ranges::count(capabilities, "insert") > 0;
  json.key("template").string(inserts ? "{{ .Prompt }}{{ .Suffix }}" : "{{ .Prompt }}");
  write_details(json, card);
  json.key("model_info").begin_object().key("general.architecture").string(card.family);
  json.key("general.basename").string(card.names.front());
  json.key("general.parameter_count").integer(card.parameters);
  json.key(card.family + ".context_length").integer(context).end_object();
  json.key("capabilities").begin_array();
  for (const std::string_view capability : capabilities) json.string(capability);
  return {.body = json.end_array().end_object().text()};
}

}  // namespace tandem::ollama
