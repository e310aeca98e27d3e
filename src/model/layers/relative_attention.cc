#include "model/layers/relative_attention.h"

#include <algorithm>
#include <cmath>

namespace tandem {
namespace {

constexpr float kLengthLimitEpsilon = 1e-6F;

// Adapters use transformers' names, and checkpoints their makers'.
LinearSpec named_twice(const std::string& adapted, const std::string& stored, int outputs,
                       LinearRole role = LinearRole::kUsual) {
  return {
      .name = "self_attn." + adapted, .outputs = outputs, .role = role, .tensor = "attn." + stored};
}

float inverse_root(int terms) { return 1 / std::sqrt(static_cast<float>(terms)); }

std::vector<float> with_residual(std::vector<float> filters, int channels, int terms) {
  for (float& newest : std::span(filters).last(channels)) newest += 1;
  for (float& tap : filters) tap *= inverse_root(terms);
  return filters;
}

// The shared part of dynamic filters is stored tap by tap, the newest first.
Convolution dynamic_convolution(const LayerKit& kit, const std::string& name,
                                const RelativeAttention::Spec& spec) {
  const int channels = spec.heads.cache_width();
  const int taps = spec.kernel_size;
  const std::vector<float> by_channel = kit.weights.values(name, {taps, channels});
  std::vector<float> filters(by_channel.size());
  for (int i = 0; i < taps * channels; ++i)
    filters[(taps - 1 - i % taps) * channels + i / taps] = by_channel[i];
  return {kit, channels, with_residual(std::move(filters), channels, 2 * taps + 1),
          spec.heads.cache_heads * taps};
}

// With the farthest distance first, as the keys come.
Matrix load_bias_matrix(const WeightLoader& weights, const RelativeAttention::Spec& spec) {
  const int size = spec.relative_size;
  const std::vector<float> by_distance =
      weights.values("attn.rel_logits_proj.proj", {size, spec.reach});
  std::vector<float> rows(by_distance.size());
  for (int distance = 0; distance < spec.reach; ++distance)
    std::copy_n(&by_distance[distance * size], size, &rows[(spec.reach - 1 - distance) * size]);
  return weights.at(WeightFormat::kF32).pack_one({stored_floats(rows, spec.reach, size)});
}

// In the order in which they are stored.
Vector load_head_scales(const WeightLoader& weights, const std::string& name, int heads, int size) {
  TensorViews views;
  return weights.load({views.transposed(weights.tensor("attn." + name + ".scale", {heads, size}))});
}

}  // namespace

Convolution residual_convolution(const LayerKit& kit, const std::string& name, int channels,
                                 int kernel_size) {
  return {kit, channels,
          with_residual(kit.weights.values(name, {channels, 1, kernel_size}), channels,
                        kernel_size + 1)};
}

RelativeAttention::FilteredProjection::FilteredProjection(const LayerKit& kit, const Spec& spec,
                                                          const std::string& letter)
    : linear_(kit, kit.hidden_size,
              {named_twice(letter + "_proj.linear", "w" + letter + "_dv.weight",
                           spec.heads.cache_width(), LinearRole::kSensitive)}),
      tap_scale_(inverse_root(2 * spec.kernel_size + 1)),
      convolution_(spec.dynamic_filters
                       ? dynamic_convolution(kit, "attn." + letter + "_sconv.static_w", spec)
                       : residual_convolution(kit, "attn." + letter + "_sconv.weight",
                                              spec.heads.cache_width(), spec.kernel_size)) {
  if (!spec.dynamic_filters) return;
  taps_ = kit.space.tensor("own taps", spec.heads.cache_heads * spec.kernel_size);
  own_taps_.emplace(
      kit, kit.hidden_size,
      std::vector{named_twice(letter + "_proj.sconv.weight_proj", letter + "_sconv.weight_proj",
                              taps_.columns, LinearRole::kSensitive)});
}

void RelativeAttention::FilteredProjection::operator()(const Activations& x, const Tensor& out,
                                                       StepContext& step) const {
  linear_.into(out, x, step);
  if (own_taps_) (*own_taps_)(x, Store{.out = taps_, .scale = tap_scale_}, step);
  convolution_(out, step, taps_);
}

RelativeAttention::RelativeAttention(const LayerKit& kit, const Spec& spec)
    : spec_(spec),
      cache_(kit.needs.add_cache({.heads = spec.heads, .window = spec.window, .shardable = false})),
      query_side_(kit, kit.hidden_size,
                  {named_twice("o_proj.gate_proj", "gate_attn.weight", spec.heads.query_width()),
                   named_twice("relative_position_bias.linear", "wr_du.weight",
                               spec.heads.query_heads * spec.relative_size),
                   named_twice("sink_proj", "attn_sink_proj.weight", spec.heads.query_heads),
                   named_twice("q_proj.linear", "wq_du.weight", spec.heads.query_width())}),
      query_scales_(
          load_head_scales(kit.weights, "q_l2_clip", spec.heads.query_heads, spec.heads.head_size)),
      relative_scales_(
          load_head_scales(kit.weights, "rel_l2_clip", spec.heads.query_heads, spec.relative_size)),
      by_position_(kit, spec.query_scale),
      to_biases_(spec.heads.query_heads, load_bias_matrix(kit.weights, spec)),
      keys_(kit, spec, "k"),
      values_(kit, spec, "v"),
      output_(kit, named_twice("o_proj.linear", "wo_ud.weight", kit.hidden_size),
              spec.heads.output_width()),
      input_(kit.activations("input", kit.hidden_size)),
      projected_(
          kit.space.tensor("projected", query_side_.outputs() + 2 * spec.heads.cache_width())),
      relative_(kit.at(WeightFormat::kF32)
                    .activations("relative queries",
                                 spec.heads.query_heads * round_up(spec.relative_size, kGroup))),
      biases_(kit.space.tensor("position biases", spec.heads.query_heads * spec.reach)),
      scratch_(kit.space.reserve(spec.heads)) {}

void RelativeAttention::clip(const Tensor& x, const Vector& scales, int head_size, float limit,
                             StepContext& step) const {
  step.backend().multiply(x, scales.in_every_row(), {x});
  step.backend().normalize_heads(x, {head_size, {.epsilon = kLengthLimitEpsilon}, limit});
  by_position_(x, step);
}

// A convolution must follow in the layer, so that no rows are dropped here.
Branch RelativeAttention::operator()(const std::array<Input, 3>& inputs, StepContext& step) const {
  Backend& backend = step.backend();
  const HeadShape& heads = spec_.heads;
  const Tensor projected = step.rows_of(projected_);
  int taken = 0;
  const auto next = [&](int columns) {
    return projected.slice_columns(std::exchange(taken, taken + columns), columns);
  };
  const Tensor gates = next(heads.query_width());
  const Tensor relative = next(relative_scales_.size);
  const Tensor sinks = next(heads.query_heads);
  const Tensor cached = projected.slice_columns(taken, heads.projected_width());
  const Tensor queries = next(heads.query_width());
  const Tensor keys = next(heads.cache_width());
  const Tensor values = next(heads.cache_width());

  query_side_.into(projected.slice_columns(0, query_side_.outputs()), inputs[0].into(input_, step),
                   step);
  clip(queries, query_scales_, heads.head_size, spec_.length_limit, step);
  clip(relative, relative_scales_, spec_.relative_size, spec_.relative_length_limit, step);
  backend.split_queries(relative, {.plain_size = spec_.relative_size}, {}, relative_, {});
  backend.linear_by_head(step.rows_of(relative_), to_biases_, biases_);

  keys_(inputs[1].into(input_, step), keys, step);
  backend.normalize_heads(keys,
                          {heads.head_size, {.epsilon = kLengthLimitEpsilon}, spec_.length_limit});
  values_(inputs[2].into(input_, step), values, step);
  backend.normalize_heads(values, {heads.head_size, {.epsilon = spec_.value_epsilon}});
  const PagedCache& paged = step.cache(cache_).cache;
  backend.rotate_and_cache({.out = cached, .places = step.places(cache_), .cache = paged});
  step.finish_caching(cache_, queries);

  step.attend(cache_, queries, step.places(cache_),
              {.scale = inverse_root(heads.head_size),
               .sinks = sinks,
               .gates = gates,
               .position_bias = biases_},
              scratch_, output_.input(step));
  return output_.branch();
}

}  // namespace tandem
