#include <cmath>

#include "kernels/attention.h"
#include "kernels/rope.h"
#include "model/layers/blocks.h"
#include "model/layers/projection.h"

namespace tandem {
namespace {

class SelfAttention final : public Mixer {
 public:
  SelfAttention(const BlockKit& kit, const LayerSpec& layer, const PagedCache& cache)
      : heads_(cache.shape),
        layer_{cache, 1 / std::sqrt(static_cast<float>(heads_.head_size)), layer.window},
        rope_(layer.rope),
        input_(
            kit.operand("input", layer.input_size > 0 ? layer.input_size : kit.model.hidden_size)),
        qkv_(kit, input_.columns,
             {{"q_proj", heads_.query_width(), layer.qkv_bias},
              {"k_proj", heads_.cache_width(), layer.qkv_bias},
              {"v_proj", heads_.cache_width(), layer.qkv_bias}}),
        output_(kit, heads_.output_width(), {{"o_proj", kit.model.hidden_size, layer.output_bias}}),
        attention_(kit.space.kernel<PagedAttention>(heads_)),
        projected_(kit.space.tensor("projected", qkv_.outputs())),
        attended_(kit.operand("mixed", heads_.output_width())) {
    if (layer.head_norms) {
      head_norms_ = {kit.norm("q_norm", heads_.head_size), kit.norm("k_norm", heads_.head_size)};
    }
  }

  Tensor update_cache(const BlockInput& input, StepContext& step) const override {
    const RotateAndStore store(step.cpu(), projected_, head_norms_, step.angles(rope_),
                               step.places(), layer_.cache);
    const Tensor projected = qkv_(input.into(input_), projected_, step, &store);
    step.complete(layer_.cache);
    return projected.slice_columns(0, heads_.query_width());
  }

  void add_to(const Tensor& hidden, const Tensor& queries, StepContext& step) const override {
    const Operand attended = attended_.first_rows(hidden.rows);
    attention_.run(queries, step.places(), layer_, attended);
    output_.add_to(hidden, attended, step);
  }

 private:
  HeadShape heads_;
  AttentionLayer layer_;
  int rope_;
  Operand input_;
  Projection qkv_;
  Projection output_;
  std::optional<HeadNorms> head_norms_;

  PagedAttention& attention_;
  Tensor projected_;
  Operand attended_;
};

}  // namespace

std::unique_ptr<Mixer> make_self_attention(const BlockKit& kit, const LayerSpec& layer,
                                           const PagedCache& cache) {
  return std::make_unique<SelfAttention>(kit.module("self_attn"), layer, cache);
}

}  // namespace tandem
