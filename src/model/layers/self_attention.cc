#include "model/layers/self_attention.h"

#include <cmath>

namespace tandem {

SelfAttention::SelfAttention(const LayerKit& kit, const Spec& spec)
    : scale_(spec.scale.value_or(1 / std::sqrt(static_cast<float>(spec.heads.head_size)))),
      cache_(kit.needs.add_cache({spec.heads, spec.window})),
      rope_(kit.needs.add_rope(spec.rope)),
      input_(kit.activations("input", spec.input_size.value_or(kit.hidden_size))),
      qkv_(kit.module(spec.name), input_.columns,
           {{"q_proj", spec.heads.query_width(), spec.qkv_bias},
            {"k_proj", spec.heads.cache_width(), spec.qkv_bias},
            {"v_proj", spec.heads.cache_width(), spec.qkv_bias}}),
      output_(kit.module(spec.name), "o_proj", spec.heads.output_width(), spec.output_bias),
      projected_(kit.space.tensor("projected", qkv_.outputs())),
      scratch_(kit.space.reserve(spec.heads)) {
  if (!spec.head_norms) return;
  const WeightLoader weights = kit.weights.module(spec.name);
  head_norms_ = {load_norm(weights, "q_norm", spec.heads.head_size, *spec.head_norms),
                 load_norm(weights, "k_norm", spec.heads.head_size, *spec.head_norms)};
}

Branch SelfAttention::operator()(const Input& input, StepContext& step) const {
  const auto& [cache, group, window] = step.cache(cache_);
  qkv_(input.into(input_, step),
       RotateAndCache{projected_, head_norms_, step.angles(rope_), step.places(cache_), cache},
       step);
  const Tensor queries =
      step.finish_caching(cache_, projected_.slice_columns(0, cache.shape.query_width()));
  step.backend().attention(queries, step.places(cache_), {cache, scale_, window}, scratch_,
                           output_.input(step));
  return output_.branch();
}

}  // namespace tandem
