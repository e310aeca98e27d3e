#include "model/layer_cost.h"

#include "model/formats.h"

namespace tandem {
namespace {

// Each kind of block adds what it costs to its layer's.
class Tally {
 public:
  Tally(const ModelSpec& model, const LayerSpec& layer, Precision precision)
      : layer_(layer),
        precision_(precision),
        hidden_(model.hidden_size),
        cached_value_bytes_(cache_type(precision) == CacheType::kF32 ? 4 : 2),
        cost_{.vector_parameters = 2 * hidden_, .window = layer.window} {}

  const LayerCost& cost() const { return cost_; }

  void add_attention(const HeadShape& heads) {
    cost_.caching =
        matrix(heads.projected_width(), layer_.input_size > 0 ? layer_.input_size : hidden_);
    add_shared(matrix(hidden_, heads.output_width()));
    cost_.key_operations = 4LL * heads.output_width();
    cost_.mixer_floats += heads.projected_width() + 2LL * heads.output_width();
    cost_.key_bytes = 2 * cached_value_bytes_ * heads.cache_width();
    if (layer_.qkv_bias) cost_.vector_parameters += heads.projected_width();
    if (layer_.output_bias) cost_.vector_parameters += hidden_;
    if (layer_.head_norms) cost_.vector_parameters += 2LL * heads.head_size;
  }

  // In the absorbed form, where every head attends to the latent itself.
  void add_latent_attention(const LatentSpec& latent, std::int64_t heads) {
    const std::int64_t cached = latent.rank + latent.rope_size;
    const std::int64_t queries = heads * (latent.plain_size + latent.rope_size);
    cost_.caching = matrix(cached + latent.query_rank.value_or(queries), hidden_);
    if (latent.query_rank) add_shared(matrix(queries, *latent.query_rank));
    add_shared(MatrixCost::of(heads * (latent.plain_size + latent.value_size), latent.rank,
                              at_least_int8(precision_)));
    add_shared(matrix(hidden_, heads * latent.value_size));
    cost_.key_operations = 2 * heads * (cached + latent.rank);
    cost_.key_bytes = cached_value_bytes_ * cached;
    cost_.vector_parameters += latent.rank + latent.query_rank.value_or(0);
    cost_.mixer_floats +=
        2 * queries + heads * (cached + 2LL * latent.rank + 2LL * latent.value_size);
  }

  void add_delta_net(const DeltaShape& shape) {
    const std::int64_t projected = shape.channels() + shape.value_width();
    cost_.caching = matrix(projected, hidden_) +
                    MatrixCost::of(2LL * shape.value_heads, hidden_, Precision::kF32);
    add_shared(matrix(hidden_, shape.value_width()));
    cost_.vector_parameters +=
        std::int64_t{shape.channels()} * shape.taps + 2LL * shape.value_heads + shape.value_size;
    cost_.state_operations = 7LL * shape.value_width() * shape.key_size;
    cost_.state_bytes = static_cast<std::int64_t>(shape.state_floats() * sizeof(float));
    cost_.mixer_floats += projected + shape.value_width();
  }

  void add_mlp(std::int64_t size) {
    add_shared(gated_mlp(size));
    if (layer_.mlp_bias) cost_.vector_parameters += 2 * size + hidden_;
    cost_.feed_forward_floats += size;
  }

  void add_experts(const ExpertSpec& experts) {
    cost_.experts = experts.routing.experts;
    cost_.experts_per_row = experts.routing.per_row;
    cost_.expert = gated_mlp(experts.size);
    add_shared(
        MatrixCost::of(cost_.experts + (experts.shared_gate ? 1 : 0), hidden_, Precision::kF32));
    if (experts.biased) cost_.vector_parameters += cost_.experts;
    if (experts.shared_size > 0) add_mlp(experts.shared_size);
    cost_.feed_forward_floats += cost_.experts_per_row * (2 * hidden_ + experts.size);
  }

 private:
  MatrixCost matrix(std::int64_t outputs, std::int64_t inputs) const {
    return MatrixCost::of(outputs, inputs, precision_);
  }
  MatrixCost gated_mlp(std::int64_t size) const {
    return matrix(size, hidden_) + matrix(size, hidden_) + matrix(hidden_, size);
  }
  void add_shared(const MatrixCost& matrices) { cost_.shared = cost_.shared + matrices; }

  const LayerSpec& layer_;
  Precision precision_;
  std::int64_t hidden_;
  std::int64_t cached_value_bytes_;
  LayerCost cost_;
};

}  // namespace

MatrixCost MatrixCost::of(std::int64_t outputs, std::int64_t inputs, Precision precision) {
  const std::int64_t blocks = divide_up(outputs, kPanel) * divide_up(inputs, kGroup);
  return {outputs * inputs, blocks * static_cast<std::int64_t>(weight_block_bytes(precision))};
}

LayerCost layer_cost(const ModelSpec& model, const LayerSpec& layer, Precision precision) {
  Tally tally(model, layer, precision);
  if (layer.recurrent) {
    tally.add_delta_net(*layer.recurrent);
  } else if (layer.latent) {
    tally.add_latent_attention(*layer.latent, model.heads.query_heads);
  } else {
    tally.add_attention(model.heads);
  }
  if (layer.experts) {
    tally.add_experts(*layer.experts);
  } else {
    tally.add_mlp(model.mlp_size);
  }
  return tally.cost();
}

}  // namespace tandem
