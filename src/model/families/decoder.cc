#include "model/families/decoder.h"

#include <algorithm>
#include <limits>

namespace tandem {
namespace {

constexpr int kMostLayers = 1024;
constexpr int kLargestWidth = 1 << 28;
constexpr int kWidestRow = 1 << 18;
constexpr int kLargestKeyBudget = 1 << 16;
constexpr int kLongestFilter = 64;
constexpr int kMostHeads = 1024;
constexpr int kMostExperts = 4096;
constexpr int kMostExpertsPerRow = 256;
constexpr int kLargestExpert = 1 << 17;

HeadShape read_heads(Config& config, const FamilyDefaults& defaults, int hidden_size) {
  HeadShape heads{.query_heads =
                      read_head_count(config, "num_attention_heads", defaults.query_heads)};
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

void require_gating(Config& config, Gating::Kind gating) {
  if (gating == Gating::kGeluTanh) {
    config.skip({"hidden_act"});  // transformers does not read it there
    if (config.text("hidden_activation").value_or("gelu_pytorch_tanh") != "gelu_pytorch_tanh")
      config.refuse("hidden_activation", "only gelu_pytorch_tanh is supported");
    return;
  }
  const std::string activation = config.text("hidden_act").value_or("silu");
  if (activation != "silu" && activation != "swish") {
    config.refuse("hidden_act", "only silu is supported");
  }
}

}  // namespace

Decoder::Decoder(Config& config, const SpecOptions& options, const FamilyDefaults& defaults)
    : config_(config),
      options_(options),
      gating_(defaults.gating),
      rotary_share_(defaults.rotary_share),
      usual_rope_(defaults.rope) {
  model.vocab_size = read_width(config, "vocab_size", defaults.vocab_size);
  model.hidden_size = read_width(config, "hidden_size");
  mlp_size_ = read_width(config, "intermediate_size", defaults.mlp_size);
  model.max_positions = config.integer("max_position_embeddings").value_or(defaults.max_positions);
  model.usual_context = model.longest_context = model.max_positions;
  heads_ = read_heads(config, defaults, model.hidden_size);
  model.tied_embeddings = config.flag("tie_word_embeddings").value_or(defaults.tied_embeddings);
  model.norm.epsilon =
      static_cast<float>(config.positive_number("rms_norm_eps").value_or(defaults.norm_epsilon));
  usual_rope_.usual.theta = defaults.rope_theta;

  layers_ = read_layer_count(config, "num_hidden_layers");
  require_gating(config, gating_);
}

const RopeSpec& Decoder::rope(int size, std::optional<int> head_size, bool sliding) {
  RopeUse use = usual_rope_;
  use.usual.size = size;
  use.head_size = head_size;
  use.sliding = sliding;
  std::optional<RopeSpec>& known = use.sliding ? sliding_rope_ : full_rope_;
  if (known) return *known;
  // The first may stretch the context, and a second only narrow it.
  if (!sliding_rope_ && !full_rope_) {
    model.usual_context = model.longest_context = std::numeric_limits<int>::max();
  }
  return known.emplace(read_rope(config_, options_, use, model));
}

SelfAttention::Spec Decoder::attention(std::optional<int> window) {
  return attention(heads_, window);
}

SelfAttention::Spec Decoder::attention(const HeadShape& heads, std::optional<int> window) {
  const auto turned = static_cast<int>(heads.head_size * rotary_share_);
  return {heads, rope(turned, heads.head_size, window.has_value()), window};
}

SelfAttention::Spec Decoder::attention_with_bias_key(std::optional<int> window) {
  SelfAttention::Spec spec = attention(window);
  spec.qkv_bias = spec.output_bias = config_.flag("attention_bias").value_or(false);
  return spec;
}

RopeSpec Decoder::latent_rope(int size) { return rope(size, std::nullopt, false); }

std::optional<std::vector<bool>> Decoder::layers_of_type(Types chosen, Types rest,
                                                         std::string_view key) {
  const auto types = config_.texts(key);
  if (!types) return std::nullopt;
  if (std::ssize(*types) != layers_) config_.refuse(key, "it must have an entry for each layer");
  std::vector<bool> found;
  for (const std::string& type : *types) {
    found.push_back(std::ranges::count(chosen, type) > 0);
    if (found.back() || std::ranges::count(rest, type) > 0) continue;
    config_.refuse(key, "each must be " + std::string(*rest.begin()) + " or " +
                            std::string(*chosen.begin()) + "; one is " + type);
  }
  return found;
}

std::vector<std::optional<int>> Decoder::mixed_windows(
    int usual, const std::function<bool(int layer)>& slides) {
  const std::optional<int> window = read_window(config_, usual);
  const auto listed = layers_of_type({"sliding_attention"});
  std::vector<std::optional<int>> all(layers_);
  for (int layer = 0; layer < layers_; ++layer) {
    if (listed ? !(*listed)[layer] : !slides(layer)) continue;
    if (!window) config_.refuse("sliding_window", "it must be given, since a layer slides");
    all[layer] = window;
  }
  return all;
}

std::vector<std::optional<int>> Decoder::windows(const std::function<bool(int layer)>& slides) {
  config_.skip({"sliding_window"});
  const bool sliding = config_.flag("use_sliding_window").value_or(false);
  const std::optional<int> window = sliding ? read_window(config_) : std::nullopt;
  const auto listed = layers_of_type({"sliding_attention"});
  std::vector<std::optional<int>> all(layers_);
  for (int layer = 0; layer < layers_; ++layer) {
    if (listed ? !(*listed)[layer] : !slides(layer)) continue;
    if (listed && !window) config_.refuse("layer_types", "sliding_attention needs a window in use");
    all[layer] = window;
  }
  return all;
}

int read_layer_count(Config& config, std::string_view key) {
  const int count = config.required_integer(key);
  if (count > kMostLayers) config.refuse(key, "that is too many");
  return count;
}

int read_head_count(Config& config, std::string_view key, std::optional<int> usual) {
  const int count = integer_or(config, key, usual);
  if (count > kMostHeads) config.refuse(key, "that is too many");
  return count;
}

int read_width(Config& config, std::string_view key, std::optional<int> usual) {
  const int width = integer_or(config, key, usual);
  if (width > kLargestWidth) config.refuse(key, "that is too large");
  return width;
}

int read_head_size(Config& config, std::string_view key, int usual) {
  const int size = config.integer(key).value_or(usual);
  if (size == 0 || size > kLargestHead) config.refuse(key, "a head's size must be from 1 to 1024");
  return size;
}

int read_key_budget(Config& config, std::string_view key) {
  const int budget = config.integer(key).value_or(2048);
  if (budget > kLargestKeyBudget) config.refuse(key, "that is too many");
  return budget;
}

int read_kernel_size(Config& config, std::string_view key) {
  const int size = config.integer(key).value_or(4);
  if (size > kLongestFilter) config.refuse(key, "that is too long");
  return size;
}

void require_moderate_row(Config& config, std::string_view key, std::int64_t columns) {
  if (columns > kWidestRow) config.refuse(key, "it makes a token's state too large");
}

std::optional<int> read_window(Config& config, int usual) {
  return config.mentions("sliding_window") ? config.integer("sliding_window") : usual;
}

std::optional<float> read_logit_cap(Config& config) {
  return config.positive_number("final_logit_softcapping");
}

Experts::Spec read_experts(Config& config, std::string_view size_key,
                           std::string_view per_row_key) {
  config.skip({"aux_loss_alpha", "ep_size", "output_router_logits", "router_aux_loss_coef",
               "router_jitter_noise", "seq_aux"});
  // transformers takes each of these for the others.
  std::string_view count_key = "num_experts";
  for (const std::string_view key : {"num_experts", "num_local_experts", "n_routed_experts"}) {
    if (config.integer(key)) count_key = key;
  }
  Experts::Spec experts{.routing = {.experts = config.required_integer(count_key),
                                    .per_row = config.required_integer(per_row_key)},
                        .size = config.required_integer(size_key)};
  if (experts.routing.experts > kMostExperts) config.refuse(count_key, "that is too many");
  if (experts.size > kLargestExpert) config.refuse(size_key, "that is too large");
  if (experts.routing.per_row > std::min(experts.routing.experts, kMostExpertsPerRow)) {
    config.refuse(per_row_key, "that is too many");
  }
  return experts;
}

}  // namespace tandem
