#include "model/families/family.h"

namespace tandem {
namespace {

// Bounds that keep every size within an int. No published model comes near them.
constexpr int kMostLayers = 1024;
constexpr int kMostHeads = 1024;
constexpr int kLargestHead = 1024;

HeadShape read_heads(Config& config, const FamilyDefaults& defaults, int hidden_size) {
  HeadShape heads{.query_heads = config.required_integer("num_attention_heads")};
  if (heads.query_heads > kMostHeads) config.refuse("num_attention_heads", "that is too many");
  const auto cache_heads = config.mentions("num_key_value_heads")
                               ? config.integer("num_key_value_heads")
                               : defaults.cache_heads;
  heads.cache_heads = cache_heads.value_or(heads.query_heads);
  if (heads.query_heads % heads.cache_heads != 0) {
    config.refuse("num_key_value_heads", "it must divide num_attention_heads");
  }
  heads.head_size = config.integer("head_dim")
                        .value_or(defaults.head_size.value_or(hidden_size / heads.query_heads));
  if (heads.head_size == 0 || heads.head_size % 2 != 0 || heads.head_size > kLargestHead) {
    config.refuse("head_dim", "a head's size must be even, from 2 to 1024");
  }
  return heads;
}

}  // namespace

ModelSpec read_sizes(Config& config, const FamilyDefaults& defaults, const LayerSpec& layer) {
  ModelSpec spec;
  spec.vocab_size = config.required_integer("vocab_size");
  spec.hidden_size = config.required_integer("hidden_size");
  spec.mlp_size = config.required_integer("intermediate_size");
  spec.max_positions = config.integer("max_position_embeddings").value_or(defaults.max_positions);
  spec.heads = read_heads(config, defaults, spec.hidden_size);
  spec.tied_embeddings = config.flag("tie_word_embeddings").value_or(false);

  const int layers = config.required_integer("num_hidden_layers");
  if (layers > kMostLayers) config.refuse("num_hidden_layers", "that is too many");
  spec.layers.assign(layers, layer);
  return spec;
}

ModelSpec read_decoder(Config& config, const FamilyDefaults& defaults, const LayerSpec& layer) {
  ModelSpec spec = read_sizes(config, defaults, layer);
  spec.norm_epsilon = static_cast<float>(config.positive_number("rms_norm_eps").value_or(1e-6));
  spec.rope = read_rope(config, spec.max_positions);
  const std::string activation = config.text("hidden_act").value_or("silu");
  if (activation != "silu" && activation != "swish") {
    config.refuse("hidden_act", "only silu is supported");
  }
  return spec;
}

std::optional<int> read_window(Config& config) {
  return config.mentions("sliding_window") ? config.integer("sliding_window") : 4096;
}

void read_qwen_windows(Config& config, ModelSpec& spec) {
  config.skip({"sliding_window"});
  const bool sliding = config.flag("use_sliding_window").value_or(false);
  const std::optional<int> window = sliding ? read_window(config) : std::nullopt;
  const std::size_t full_layers = config.integer("max_window_layers", 0).value_or(28);
  const auto types = config.texts("layer_types");
  if (types && types->size() != spec.layers.size()) {
    config.refuse("layer_types", "it must have an entry for each layer");
  }
  for (std::size_t i = 0; i < spec.layers.size(); ++i) {
    if (types ? (*types)[i] == "full_attention" : i < full_layers) continue;
    if (types && ((*types)[i] != "sliding_attention" || !window)) {
      config.refuse("layer_types",
                    "each must be full_attention or, with a window in use, "
                    "sliding_attention; one is " +
                        (*types)[i]);
    }
    spec.layers[i].window = window;
  }
}

}  // namespace tandem
