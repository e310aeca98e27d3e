#include "model/layers/self_attention.h"

#include <cmath>

namespace tandem {
namespace {

HeadShape own_heads(HeadShape heads, const HeadSplit& split) {
  heads.query_heads = split.query_heads.own.size();
  heads.cache_heads = split.cache_heads.size();
  return heads;
}

CacheSlot cache_for(LayerNeeds& needs, const SelfAttention::Spec& spec, const HeadShape& heads) {
  if (spec.shares_cache) return needs.find_cache({heads, spec.window});
  if (!spec.keeps_cache && !needs.caches.empty()) return CacheSlot{0};
  return needs.add_cache({heads, spec.window});
}

// Among the queries, keys and values. None if the heads cannot be split.
std::vector<Interval> own_outputs(const SelfAttention::Spec& spec, const HeadSplit& split) {
  if (split.query_heads.is_whole()) return {};
  const HeadShape& heads = spec.heads;
  const Interval keys = split.cache_heads * heads.head_size + heads.query_width();
  std::vector runs{split.query_heads.own * heads.query_stride(), keys, keys + heads.cache_width()};
  runs.resize(spec.shares_cache ? 1 : spec.keys_are_values ? 2 : 3);
  return runs;
}

LinearSpec linear_of(const SelfAttention::Spec& spec, int index, int outputs,
                     LinearRole role = LinearRole::kUsual) {
  return {.name = spec.linears[index],
          .outputs = outputs,
          .bias = index < 3 ? spec.qkv_bias : spec.output_bias,
          .role = role,
          .transposed = spec.transposed};
}

std::vector<LinearSpec> qkv_linears(const SelfAttention::Spec& spec) {
  const HeadShape& heads = spec.heads;
  if (spec.shares_cache) return {linear_of(spec, 0, heads.query_width())};
  if (spec.linears[1].empty())
    return {linear_of(spec, 0, heads.projected_width(), LinearRole::kSensitive)};
  if (spec.keys_are_values)
    return {linear_of(spec, 0, heads.query_width()),
            linear_of(spec, 1, heads.cache_width(), LinearRole::kSensitive)};
  return {linear_of(spec, 0, heads.query_width()), linear_of(spec, 1, heads.cache_width()),
          linear_of(spec, 2, heads.cache_width(), LinearRole::kSensitive)};
}

}  // namespace

SelfAttention::SelfAttention(const LayerKit& kit, const Spec& spec, const HeadSplit& split)
    : heads_(own_heads(spec.heads, split)),
      outputs_(split.query_heads * spec.heads.head_size),
      bidirectional_(spec.bidirectional),
      updates_cache_(spec.keeps_cache && !spec.shares_cache),
      scale_(spec.scale.value_or(1 / std::sqrt(static_cast<float>(spec.heads.head_size)))),
      cache_(cache_for(kit.needs, spec, heads_)),
      rope_(kit.needs.add_rope(spec.rope)),
      input_(kit.activations("input", spec.input_size.value_or(kit.hidden_size))),
      qkv_(kit.module(spec.name), input_.columns, qkv_linears(spec), StoredMatrix::kStacked,
           {kit.input_norm}, spec.input_basis, own_outputs(spec, split)),
      output_(kit.module(spec.name), linear_of(spec, 3, kit.hidden_size),
              spec.heads.output_width()),
      query_scale_(kit, spec.query_scale),
      projected_(kit.space.tensor("projected", qkv_.outputs())),
      scratch_(kit.space.reserve(heads_)) {
  const WeightLoader weights = kit.weights.module(spec.name);
  if (spec.sinks) {
    sinks_ = ColumnExchange::own(weights.vector("sinks", spec.heads.query_heads).in_every_row(),
                                 split.query_heads);
  }
  if (!spec.head_norms) return;
  const int size = spec.heads.head_size;
  head_norms_ = {load_norm(weights, "q_norm", size, *spec.head_norms),
                 load_norm(weights, spec.shares_cache ? "" : "k_norm", size, *spec.head_norms),
                 {.epsilon = spec.norms_values ? spec.head_norms->epsilon : 0}};
}

Tensor SelfAttention::cache(const Activations& x, StepContext& step) const {
  const PagedCache& paged = step.cache(cache_).cache;
  qkv_(x, RotateAndCache{projected_, head_norms_, step.angles(rope_), step.places(cache_), paged},
       step);
  const Tensor queries = projected_.slice_columns(0, paged.shape.query_width());
  return updates_cache_ ? step.finish_caching(cache_, queries) : step.rows_of(queries);
}

Branch SelfAttention::operator()(const Activations& x, StepContext& step) const {
  return attend(cache(x, step), step);
}

Branch SelfAttention::attend(const Tensor& queries, StepContext& step, const Tensor& chosen,
                             const KeyBudget& budget) const {
  query_scale_(queries, step);
  step.attend(cache_, queries, bidirectional_ ? step.last_places(cache_) : step.places(cache_),
              {.scale = scale_, .sinks = sinks_, .chosen = chosen, .budget = budget}, scratch_,
              output_.input(outputs_, step));
  return output_.branch(outputs_, step);
}

}  // namespace tandem
