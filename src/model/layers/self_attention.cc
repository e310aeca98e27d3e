#include "model/layers/self_attention.h"

#include <cmath>

namespace tandem {

SelfAttention::SelfAttention(const LayerKit& kit, const Spec& spec)
    : bidirectional_(spec.bidirectional),
      keeps_cache_(spec.keeps_cache),
      scale_(spec.scale.value_or(1 / std::sqrt(static_cast<float>(spec.heads.head_size)))),
      cache_(spec.keeps_cache || kit.needs.caches.empty()
                 ? kit.needs.add_cache({spec.heads, spec.window})
                 : CacheSlot{0}),
      rope_(kit.needs.add_rope(spec.rope)),
      input_(kit.activations("input", spec.input_size.value_or(kit.hidden_size))),
      qkv_(kit.module(spec.name), input_.columns,
           {{spec.linears[0], spec.heads.query_width(), spec.qkv_bias},
            {spec.linears[1], spec.heads.cache_width(), spec.qkv_bias},
            {spec.linears[2], spec.heads.cache_width(), spec.qkv_bias, LinearRole::kSensitive}},
           StoredMatrix::kStacked, {kit.input_norm}, spec.input_basis),
      output_(kit.module(spec.name), spec.linears[3], spec.heads.output_width(), spec.output_bias),
      projected_(kit.space.tensor("projected", qkv_.outputs())),
      scratch_(kit.space.reserve(spec.heads)) {
  if (!spec.head_norms) return;
  const WeightLoader weights = kit.weights.module(spec.name);
  head_norms_ = {load_norm(weights, "q_norm", spec.heads.head_size, *spec.head_norms),
                 load_norm(weights, "k_norm", spec.heads.head_size, *spec.head_norms)};
}

Tensor SelfAttention::cache(const Activations& x, StepContext& step) const {
  const PagedCache& paged = step.cache(cache_).cache;
  qkv_(x, RotateAndCache{projected_, head_norms_, step.angles(rope_), step.places(cache_), paged},
       step);
  const Tensor queries = projected_.slice_columns(0, paged.shape.query_width());
  return keeps_cache_ ? step.finish_caching(cache_, queries) : step.rows_of(queries);
}

Branch SelfAttention::operator()(const Activations& x, StepContext& step) const {
  const Tensor queries = cache(x, step);
  const auto& [paged, group, window] = step.cache(cache_);
  step.backend().attention(queries, bidirectional_ ? step.last_places(cache_) : step.places(cache_),
                           {paged, scale_, window}, scratch_, output_.input(step));
  return output_.branch();
}

}  // namespace tandem
