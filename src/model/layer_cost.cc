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
    cost_.caching = matrix(heads.projected_width(), hidden_);
    add_shared(matrix(hidden_, heads.query_width()));
    cost_.key_operations = 4LL * heads.query_width();
    cost_.key_bytes = 2 * cached_value_bytes_ * heads.cache_width();
    if (layer_.qkv_bias) cost_.vector_parameters += heads.projected_width();
    if (layer_.output_bias) cost_.vector_parameters += hidden_;
    if (layer_.head_norms) cost_.vector_parameters += 2LL * heads.head_size;
  }

  // In the absorbed form, where every head attends to the latent itself.
  void add_latent_attention(const LatentSpec& latent, std::int64_t heads) {
    const std::int64_t cached = latent.rank + latent.rope_size;
    const std::int64_t queries = heads * (latent.plain_size + latent.rope_size);
    cost_.caching = matrix(cached, hidden_);
    if (latent.query_rank) add_shared(matrix(*latent.query_rank, hidden_));
    add_shared(matrix(queries, latent.query_rank.value_or(hidden_)));
    add_shared(matrix(heads * (latent.plain_size + latent.value_size), latent.rank));
    add_shared(matrix(hidden_, heads * latent.value_size));
    cost_.key_operations = 2 * heads * (cached + latent.rank);
    cost_.key_bytes = cached_value_bytes_ * cached;
    cost_.vector_parameters += latent.rank + latent.query_rank.value_or(0);
  }

  void add_mlp(std::int64_t size) {
    add_shared(gated_mlp(size));
    if (layer_.mlp_bias) cost_.vector_parameters += 2 * size + hidden_;
  }

  void add_experts(const ExpertSpec& experts) {
    add_shared(MatrixCost::of(experts.routed, hidden_, Precision::kF32));
    add_shared(gated_mlp(std::int64_t{experts.shared} * experts.size));
    cost_.expert = gated_mlp(experts.size);
    cost_.experts = experts.routed;
    cost_.experts_per_row = experts.per_token;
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
  if (layer.latent) {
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
