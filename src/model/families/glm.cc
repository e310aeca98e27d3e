// GLM-4.5 to 4.7 have DeepSeek-V3's experts behind grouped-query attention. 4.7-Flash has latent
// attention, and GLM-5 makes that sparse.

#include <algorithm>

#include "model/families/deepseek_keys.h"

namespace tandem {
namespace {

constexpr LatentDefaults glm_latent(int query_rank) { return {query_rank, 192, 256}; }

constexpr MixtureDefaults glm_mixture(int dense_layers, float scale) {
  return {.dense_layers = dense_layers, .routing = {.sigmoid = true, .scale = scale}};
}

// Some layers have no indexer, and use the last choice of keys. That rides behind the hidden state.
template <typename FeedForward>
class SharedChoiceLayer final : public Layer {
 public:
  SharedChoiceLayer(const LayerKit& kit, const NormSpec& norm,
                    const LatentAttention::Spec& attention,
                    const typename FeedForward::Spec& feed_forward)
      : hidden_size_(kit.hidden_size),
        input_norm_(kit, "input_layernorm", norm),
        attention_(input_norm_.feeding(kit), attention),
        post_attention_norm_(kit, "post_attention_layernorm", norm),
        feed_forward_(post_attention_norm_.feeding(kit), feed_forward) {}

  void forward(StepContext& step, const Tensor& row) const override {
    const Tensor x = row.slice_columns(0, hidden_size_);
    const Tensor chosen = row.slice_columns(hidden_size_, row.columns - hidden_size_);
    step.add(x, attention_(input_norm_(x), chosen, step));
    step.add(x, feed_forward_(post_attention_norm_(x), step));
  }

 private:
  int hidden_size_;
  Norm input_norm_;
  LatentAttention attention_;
  Norm post_attention_norm_;
  FeedForward feed_forward_;
};

// For each layer, whether it lacks an indexer.
std::vector<bool> read_sharing_layers(Config& config, Decoder& decoder) {
  constexpr std::string_view kPattern = "index_topk_pattern";
  const int period = std::max(1, config.integer("index_topk_freq", 0).value_or(1));
  const int offset = config.integer("index_skip_topk_offset", 0).value_or(2);
  std::vector<bool> shares(decoder.layers());
  for (int layer = 0; layer < decoder.layers(); ++layer)
    shares[layer] = std::max(layer - offset + 1, 0) % period != 0;
  if (config.is_text(kPattern)) {
    const std::string pattern = *config.text(kPattern);
    if (pattern.size() != shares.size() || pattern.find_first_not_of("FS") != pattern.npos)
      config.refuse(kPattern, "it must have an F or an S for each layer");
    for (int layer = 0; layer < decoder.layers(); ++layer) shares[layer] = pattern[layer] == 'S';
  } else {
    shares = decoder.layers_of_type({"shared"}, {"full"}, kPattern).value_or(shares);
  }
  shares = decoder.layers_of_type({"shared"}, {"full"}, "indexer_types").value_or(shares);
  if (shares.front()) config.refuse("indexer_types", "the first layer must have an indexer");
  return shares;
}

}  // namespace

ModelSpec read_glm4_moe(Config& config, const SpecOptions& options) {
  Decoder decoder(
      config, options,
      {.max_positions = 131072, .cache_heads = 8, .norm_epsilon = 1e-5, .rotary_share = 0.5});
  ModelSpec& model = decoder.model;
  SelfAttention::Spec attention = decoder.attention();
  attention.qkv_bias = config.flag("attention_bias").value_or(false);
  if (config.flag("use_qk_norm").value_or(false)) attention.head_norms = model.norm;
  const Mixture mixture(config, decoder, glm_mixture(1, 1));
  for (int layer = 0; layer < decoder.layers(); ++layer)
    model.layers.push_back(mixture.layer(layer, model.norm, attention));
  read_mtp(config, model.layers.back(), model);
  return model;
}

ModelSpec read_glm4_moe_lite(Config& config, const SpecOptions& options) {
  Decoder decoder(
      config, options,
      {.max_positions = 202752, .head_size = read_rope_size(config), .norm_epsilon = 1e-5});
  ModelSpec& model = decoder.model;
  const LatentAttention::Spec attention = read_latent_attention(config, decoder, glm_latent(768));
  const Mixture mixture(config, decoder, glm_mixture(1, 1.8F));
  for (int layer = 0; layer < decoder.layers(); ++layer)
    model.layers.push_back(mixture.layer(layer, model.norm, attention));
  read_mtp(config, model.layers.back(), model);
  return model;
}

ModelSpec read_glm_moe_dsa(Config& config, const SpecOptions& options) {
  config.skip({"index_share_for_mtp_iteration"});
  Decoder decoder(
      config, options,
      {.max_positions = 202752, .head_size = read_rope_size(config), .norm_epsilon = 1e-5});
  ModelSpec& model = decoder.model;
  LatentAttention::Spec choosing = read_latent_attention(config, decoder, glm_latent(2048));
  read_indexer(config, decoder, 32, choosing);
  choosing.indexer->interleaved = config.flag("indexer_rope_interleave").value_or(true);
  const Mixture mixture(config, decoder, glm_mixture(3, 2.5));
  const std::vector<bool> shares = read_sharing_layers(config, decoder);
  if (std::ranges::count(shares, true) > 0) model.extra_columns = choosing.budget->most_keys();

  for (int layer = 0; layer < decoder.layers(); ++layer) {
    LatentAttention::Spec attention = choosing;
    if (shares[layer]) attention.indexer.reset();
    const auto sharing = [&, norm = model.norm]<typename Spec>(const Spec& own) -> LayerFactory {
      return [=](const LayerKit& kit) {
        return std::make_unique<SharedChoiceLayer<typename Spec::Module>>(kit, norm, attention,
                                                                          own);
      };
    };
    model.layers.push_back(model.extra_columns > 0 ? mixture.visit(layer, sharing)
                                                   : mixture.layer(layer, model.norm, attention));
  }
  read_mtp(config, mixture.layer(decoder.layers() - 1, model.norm, choosing), model);
  return model;
}

}  // namespace tandem
