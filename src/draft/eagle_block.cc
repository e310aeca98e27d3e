#include "draft/eagle_block.h"

#include "draft/drafters.h"
#include "model/families/decoder.h"

namespace tandem {

EagleBlock::Spec EagleBlock::read(const ModelSpec& model, Config& config,
                                  const TensorSource& tensors, const std::string& name) {
  const SpecOptions options;
  Decoder decoder(config, options, {.max_positions = 2048});
  if (decoder.layers() != 1) config.refuse("num_hidden_layers", "only 1 is supported");
  Spec spec{name, decoder.model.hidden_size, decoder.model.norm, decoder.attention(),
            decoder.mlp()};
  spec.attention.qkv_bias = tensors.contains(name + ".self_attn.q_proj.bias");
  require_fit("hidden size", config.integer("target_hidden_size").value_or(spec.hidden_size),
              model.hidden_size);
  require_fit("vocabulary", decoder.model.vocab_size, model.vocab_size);
  return spec;
}

EagleBlock::EagleBlock(const LayerKit& kit, const Spec& spec)
    : attention_(kit.module(spec.name), spec.attention) {
  if (kit.cache_only) return;
  post_attention_norm_ = {kit.module(spec.name), "post_attention_layernorm", spec.norm};
  mlp_.emplace(kit.module(spec.name), spec.mlp);
}

void EagleBlock::operator()(const Tensor& attended, const Tensor& hidden, StepContext& step) const {
  step.add(hidden, attention_(Input{attended}, step));
  if (mlp_) step.add(hidden, (*mlp_)(post_attention_norm_(hidden), step));
}

}  // namespace tandem
