// Multi-head latent attention, in the absorbed form: each head's key matrix is applied to its query
// and its value matrix to its output, so that all heads attend to the cached latent itself.

#include <cmath>

#include "kernels/attention.h"
#include "kernels/latent.h"
#include "model/formats.h"
#include "model/layers/blocks.h"
#include "model/layers/projection.h"

namespace tandem {
namespace {

// transformers gives the two inner norms this, whatever the config says.
constexpr float kInnerEpsilon = 1e-6F;

// Makes the queries from their own latent.
struct QueryExpansion {
  QueryExpansion(const BlockKit& kit, int rank, int width)
      : norm(kit.weights.norm("q_a_layernorm", rank, kInnerEpsilon)),
        projection(kit, rank, {{"q_b_proj", width}}),
        input(kit.operand("query latent", rank)),
        queries(kit.space.tensor("queries", width)) {}

  Tensor operator()(const Tensor& latents, StepContext& step) const {
    return projection(BlockInput{step.cpu(), latents, norm}.into(input), queries, step);
  }

  RmsNorm norm;
  Projection projection;
  Operand input;
  Tensor queries;
};

class LatentAttention final : public Mixer {
 public:
  LatentAttention(const BlockKit& kit, const LayerSpec& layer, const PagedCache& cache)
      : shape_(*layer.latent),
        heads_(cache.shape.query_heads),
        layer_{cache, static_cast<float>(kit.model.latent_score_factor / std::sqrt(query_size()))},
        rope_(layer.rope),
        down_(kit, kit.model.hidden_size,
              {{"kv_a_proj_with_mqa", latent_width(), layer.qkv_bias},
               shape_.query_rank ? LinearSpec{"q_a_proj", *shape_.query_rank, layer.qkv_bias}
                                 : LinearSpec{"q_proj", heads_ * query_size()}}),
        latent_norm_(kit.weights.norm("kv_a_layernorm", shape_.rank, kInnerEpsilon)),
        output_(kit, heads_ * shape_.value_size,
                {{"o_proj", kit.model.hidden_size, layer.output_bias}}),
        attention_(kit.space.kernel<PagedAttention>(cache.shape)),
        products_(heads_),
        input_(kit.input()),
        projected_(kit.space.tensor("projected", down_.outputs())),
        plain_(kit.operand("plain queries", heads_ * round_up(shape_.plain_size, kGroup))),
        absorbed_(kit.space.tensor("absorbed queries", heads_ * latent_width())),
        attended_(kit.operand("attended latents", heads_ * round_up(shape_.rank, kGroup))),
        values_(kit.space.tensor("values", heads_ * shape_.value_size)),
        mixed_(kit.operand("mixed", values_.columns)) {
    if (shape_.query_rank) expansion_.emplace(kit, *shape_.query_rank, heads_ * query_size());
    load_head_matrices(kit.weights.at(at_least_int8(kit.weights.precision())));
  }

  Tensor update_cache(const BlockInput& input, StepContext& step) const override {
    const Tensor projected = down_(input.into(input_), projected_, step);
    store_latents(step.cpu(), shape_, projected.slice_columns(0, latent_width()), latent_norm_,
                  step.angles(rope_), step.places(), layer_.cache);
    step.complete(layer_.cache);
    return projected.slice_columns(latent_width(), projected.columns - latent_width());
  }

  void add_to(const Tensor& hidden, const Tensor& carried, StepContext& step) const override {
    const int rows = hidden.rows;
    const Tensor queries = expansion_ ? (*expansion_)(carried, step) : carried;
    const Tensor absorbed = absorbed_.first_rows(rows);
    split_queries(step.cpu(), shape_, queries, step.angles(rope_), plain_, absorbed);
    multiply_heads(step.cpu(), plain_, key_matrices_, absorbed);
    attention_.run(absorbed, step.places(), layer_, attended_);
    multiply_heads(step.cpu(), attended_, value_matrices_, values_.first_rows(rows));
    encode(step.cpu(), values_.first_rows(rows), mixed_);
    output_.add_to(hidden, mixed_.first_rows(rows), step);
  }

 private:
  int query_size() const { return shape_.plain_size + shape_.rope_size; }
  int latent_width() const { return shape_.rank + shape_.rope_size; }

  void load_head_matrices(const WeightLoader& weights) {
    const int size = shape_.plain_size + shape_.value_size;
    const StoredTensor both = weights.linear("kv_b_proj", heads_ * size, shape_.rank).weight;
    for (int head = 0; head < heads_; ++head) {
      key_matrices_.push_back(
          weights.pack_transposed(both.slice_rows(head * size, shape_.plain_size)));
    }
    for (int head = 0; head < heads_; ++head) {
      value_matrices_.push_back(
          weights.pack({both.slice_rows(head * size + shape_.plain_size, shape_.value_size)}));
    }
  }

  void multiply_heads(Cpu& cpu, const Operand& x, std::span<const Matrix> matrices,
                      const Tensor& out) const {
    for (int head = 0; head < heads_; ++head) {
      const Matrix& matrix = matrices[head];
      products_[head] = {x.first_rows(out.rows).part(head, matrix.inputs), &matrix,
                         out.slice_columns(head * (out.columns / heads_), matrix.outputs)};
    }
    linear_each(cpu, products_);
  }

  LatentSpec shape_;
  int heads_;
  AttentionLayer layer_;
  int rope_;
  Projection down_;
  RmsNorm latent_norm_;
  std::optional<QueryExpansion> expansion_;
  std::vector<Matrix> key_matrices_;
  std::vector<Matrix> value_matrices_;
  Projection output_;

  PagedAttention& attention_;
  mutable std::vector<Product> products_;
  Operand input_;
  Tensor projected_;
  Operand plain_;
  Tensor absorbed_;
  Operand attended_;
  Tensor values_;
  Operand mixed_;
};

}  // namespace

std::unique_ptr<Mixer> make_latent_attention(const BlockKit& kit, const LayerSpec& layer,
                                             const PagedCache& cache) {
  return std::make_unique<LatentAttention>(kit.module("self_attn"), layer, cache);
}

}  // namespace tandem
