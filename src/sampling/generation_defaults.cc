#include "sampling/generation_defaults.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/json_field.h"
#include "base/log.h"

namespace tandem {
namespace {

constexpr std::size_t kMaxEosTokens = 1024;
constexpr double kMaxScale = 1000;

template <typename Reader>
void read_if_present(const std::optional<Document>& document, const Reader& read) {
  if (!document) return;
  try {
    const Json json = document->json();
    read(JsonField(&json, ""));
  } catch (const FieldError& error) {
    fail("in {}, {}. Correct it", document->origin, error.what());
  }
}

void add_eos(const JsonField& config, std::vector<TokenId>& tokens) {
  const JsonField eos = config["eos_token_id"];
  if (!eos) return;
  for (const JsonField& id : eos.is_array() ? eos.items(kMaxEosTokens) : std::vector{eos}) {
    tokens.push_back(id.integer_or(-1, -1, std::numeric_limits<TokenId>::max()));
  }
}

SamplingOptions read_sampling(const JsonField& config) {
  SamplingOptions sampling;
  sampling.temperature = config["temperature"].number_or(1, 0, kMaxScale);
  sampling.top_k = std::max(config["top_k"].saturated_integer_or(0, -1), 0);
  sampling.top_p = config["top_p"].number_or(1, 0, 1);
  sampling.min_p = config["min_p"].number_or(0, 0, 1);
  sampling.repetition_penalty = config["repetition_penalty"].number_or(1, 1 / kMaxScale, kMaxScale);
  sampling.typical_p = config["typical_p"].positive_number_or(1, 1);
  sampling.frequency_penalty = config["frequency_penalty"].number_or(0, -2, 2);
  sampling.presence_penalty = config["presence_penalty"].number_or(0, -2, 2);
  if (!config["do_sample"].boolean_or(true)) sampling.temperature = 0;
  return sampling;
}

// Settings with which transformers would generate something else.
void warn_of_unused_keys(const JsonField& config) {
  const auto warn = [](std::string_view key) {
    log_warning("generation_config.json: {} is not supported, and is ignored", key);
  };
  for (const char* key :
       {"bad_words_ids", "begin_suppress_tokens", "dola_layers", "epsilon_cutoff", "eta_cutoff",
        "exponential_decay_length_penalty", "force_words_ids", "forced_bos_token_id",
        "forced_eos_token_id", "max_new_tokens", "min_length", "min_new_tokens",
        "no_repeat_ngram_size", "penalty_alpha", "sequence_bias", "stop_strings", "suppress_tokens",
        "top_h", "watermarking_config"}) {
    if (config[key].is_active()) warn(key);
  }
  for (const char* key : {"guidance_scale", "num_beams"}) {
    if (config[key].is_number() && config[key].positive_number_or(1) != 1) warn(key);
  }
}

}  // namespace

GenerationDefaults read_generation_defaults(const Checkpoint& checkpoint,
                                            std::optional<TokenId> tokenizer_eos, int vocab_size) {
  GenerationDefaults defaults;
  std::vector<TokenId>& stops = defaults.stop_tokens;
  read_if_present(checkpoint.document("generation_config.json"), [&](const JsonField& config) {
    defaults.sampling = read_sampling(config);
    add_eos(config, stops);
    warn_of_unused_keys(config);
  });
  read_if_present(checkpoint.document("config.json"), [&](const JsonField& config) {
    add_eos(config, stops);
    add_eos(config["text_config"], stops);
  });
  if (tokenizer_eos) stops.push_back(*tokenizer_eos);

  std::erase_if(stops, [&](TokenId id) { return id < 0 || id >= vocab_size; });
  std::ranges::sort(stops);
  stops.erase(std::unique(stops.begin(), stops.end()), stops.end());
  return defaults;
}

}  // namespace tandem
