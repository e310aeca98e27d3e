#include "model/layers/decoder_layer.h"

#include "model/layers/blocks.h"

namespace tandem {
namespace {

std::unique_ptr<Mixer> make_mixer(const BlockKit& kit, const LayerSpec& layer,
                                  const LayerMemory& memory) {
  if (layer.recurrent) return make_delta_net(kit, *layer.recurrent, memory.states);
  if (layer.latent) return make_latent_attention(kit, layer, memory.cache);
  return make_self_attention(kit, layer, memory.cache);
}

}  // namespace

DecoderLayer::DecoderLayer(const BlockKit& kit, const LayerSpec& layer, const LayerMemory& memory)
    : input_norm_(layer.input_norm ? kit.norm("input_layernorm", kit.model.hidden_size)
                                   : RmsNorm{}),
      mixer_(make_mixer(kit, layer, memory)) {
  if (layer.cache_only) return;
  post_attention_norm_ = kit.norm("post_attention_layernorm", kit.model.hidden_size);
  feed_forward_ = layer.experts ? make_experts(kit, layer) : make_gated_mlp(kit, layer);
}

Tensor DecoderLayer::update_cache(const Tensor& input, StepContext& step) const {
  return mixer_->update_cache({step.cpu(), input, input_norm_}, step);
}

void DecoderLayer::update_hidden(const Tensor& hidden, const Tensor& carried,
                                 StepContext& step) const {
  mixer_->add_to(hidden, carried, step);
  feed_forward_->add_to(hidden, {step.cpu(), hidden, post_attention_norm_}, step);
}

}  // namespace tandem
