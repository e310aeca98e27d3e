#include <algorithm>

#include "model/families/family.h"

namespace tandem {
namespace {

constexpr int kMostLayers = 1024;
constexpr int kMostHeads = 1024;
constexpr int kMostExperts = 4096;
constexpr int kMostExpertsPerRow = 256;
constexpr int kLargestExpert = 1 << 17;

HeadShape read_heads(Config& config, const FamilyDefaults& defaults, int hidden_size) {
  HeadShape heads{.query_heads = read_head_count(config, "num_attention_heads")};
  const auto cache_heads = config.mentions("num_key_value_heads")
                               ? config.integer("num_key_value_heads")
                               : defaults.cache_heads;
  heads.cache_heads = cache_heads.value_or(heads.query_heads);
  if (heads.query_heads % heads.cache_heads != 0) {
    config.refuse("num_key_value_heads", "it must divide num_attention_heads");
  }
  heads.head_size = read_head_size(config, "head_dim",
                                   defaults.head_size.value_or(hidden_size / heads.query_heads));
  if (heads.head_size % 2 != 0) config.refuse("head_dim", "a head's size must be even");
  return heads;
}

int integer_or(Config& config, std::string_view key, std::optional<int> usual) {
  return usual ? config.integer(key).value_or(*usual) : config.required_integer(key);
}

}  // namespace

ModelSpec read_decoder(Config& config, const FamilyDefaults& defaults, const LayerSpec& layer) {
  ModelSpec spec;
  spec.vocab_size = config.required_integer("vocab_size");
  spec.hidden_size = config.required_integer("hidden_size");
  spec.mlp_size = integer_or(config, "intermediate_size", defaults.mlp_size);
  spec.max_positions = config.integer("max_position_embeddings").value_or(defaults.max_positions);
  spec.heads = read_heads(config, defaults, spec.hidden_size);
  spec.tied_embeddings = config.flag("tie_word_embeddings").value_or(false);
  spec.norm_epsilon =
      static_cast<float>(config.positive_number("rms_norm_eps").value_or(defaults.norm_epsilon));
  spec.ropes = {
      {static_cast<int>(spec.heads.head_size * defaults.rotary_share), defaults.rope_theta}};

  const int layers = config.required_integer("num_hidden_layers");
  if (layers > kMostLayers) config.refuse("num_hidden_layers", "that is too many");
  spec.layers.assign(layers, layer);
  const std::string activation = config.text("hidden_act").value_or("silu");
  if (activation != "silu" && activation != "swish") {
    config.refuse("hidden_act", "only silu is supported");
  }
  return spec;
}

int read_head_count(Config& config, std::string_view key, std::optional<int> usual) {
  const int count = integer_or(config, key, usual);
  if (count > kMostHeads) config.refuse(key, "that is too many");
  return count;
}

int read_head_size(Config& config, std::string_view key, int usual) {
  const int size = config.integer(key).value_or(usual);
  if (size == 0 || size > kLargestHead) config.refuse(key, "a head's size must be from 1 to 1024");
  return size;
}

std::optional<int> read_window(Config& config) {
  return config.mentions("sliding_window") ? config.integer("sliding_window") : 4096;
}

std::optional<std::vector<std::string>> read_layer_types(Config& config, const ModelSpec& spec,
                                                         std::string_view other) {
  auto types = config.texts("layer_types");
  if (!types) return std::nullopt;
  if (types->size() != spec.layers.size()) {
    config.refuse("layer_types", "it must have an entry for each layer");
  }
  for (const std::string& type : *types) {
    if (type == "full_attention" || type == other) continue;
    config.refuse("layer_types",
                  "each must be full_attention or " + std::string(other) + "; one is " + type);
  }
  return types;
}

void read_qwen_windows(Config& config, ModelSpec& spec) {
  config.skip({"sliding_window"});
  const bool sliding = config.flag("use_sliding_window").value_or(false);
  const std::optional<int> window = sliding ? read_window(config) : std::nullopt;
  const std::size_t full_layers = config.integer("max_window_layers", 0).value_or(28);
  const auto types = read_layer_types(config, spec, "sliding_attention");
  for (std::size_t i = 0; i < spec.layers.size(); ++i) {
    if (types ? (*types)[i] == "full_attention" : i < full_layers) continue;
    if (types && !window) config.refuse("layer_types", "sliding_attention needs a window in use");
    spec.layers[i].window = window;
  }
}

ExpertSpec read_experts(Config& config, std::string_view size_key) {
  config.skip({"aux_loss_alpha", "ep_size", "output_router_logits", "router_aux_loss_coef",
               "router_jitter_noise", "seq_aux"});
  // transformers takes each of these for the others.
  std::string_view count_key = "num_experts";
  for (const std::string_view key : {"num_experts", "num_local_experts", "n_routed_experts"}) {
    if (config.integer(key)) count_key = key;
  }
  const ExpertSpec experts{.routing = {.experts = config.required_integer(count_key),
                                       .per_row = config.required_integer("num_experts_per_tok")},
                           .size = config.required_integer(size_key)};
  if (experts.routing.experts > kMostExperts) config.refuse(count_key, "that is too many");
  if (experts.size > kLargestExpert) config.refuse(size_key, "that is too large");
  if (experts.routing.per_row > std::min(experts.routing.experts, kMostExpertsPerRow)) {
    config.refuse("num_experts_per_tok", "that is too many");
  }
  return experts;
}

}  // namespace tandem
