#include "model/decoder_layer.h"

#include "kernels/linear.h"
#include "kernels/rows.h"

namespace tandem {
namespace {

Operand normalized(const RmsNorm& norm, const Tensor& hidden, StepContext& step) {
  normalize(step.cpu(), hidden, norm, step.normalized());
  return step.normalized();
}

}  // namespace

SelfAttention::SelfAttention(const WeightLoader& weights, const ModelSpec& model,
                             const LayerSpec& layer, const PagedCache& cache)
    : window_(layer.window), cache_(cache) {
  const HeadShape& heads = model.heads;
  const int hidden = model.hidden_size;
  qkv_ = weights.pack({weights.linear("q_proj", heads.query_width(), hidden, layer.qkv_bias),
                       weights.linear("k_proj", heads.cache_width(), hidden, layer.qkv_bias),
                       weights.linear("v_proj", heads.cache_width(), hidden, layer.qkv_bias)});
  output_ =
      weights.pack({weights.linear("o_proj", hidden, heads.query_width(), layer.output_bias)});
  if (layer.head_norms) {
    head_norms_ = {weights.norm("q_norm", heads.head_size, model.norm_epsilon),
                   weights.norm("k_norm", heads.head_size, model.norm_epsilon)};
  }
}

void SelfAttention::update_cache(const Operand& x, StepContext& step) const {
  linear(step.cpu(), x, qkv_, step.projected());
  rotate_and_store(step.cpu(), step.projected(), head_norms_, step.angles(), step.places(), cache_);
}

void SelfAttention::add_to(const Tensor& hidden, StepContext& step) const {
  const Tensor queries = step.projected().slice_columns(0, cache_.shape.query_width());
  step.attention().run(queries, step.places(), cache_, window_, step.attended());
  add_linear(step.cpu(), step.attended(), output_, hidden);
}

GatedMlp::GatedMlp(const WeightLoader& weights, int hidden_size, int mlp_size, bool bias)
    : gate_up_(weights.pack_gated(weights.linear("gate_proj", mlp_size, hidden_size, bias),
                                  weights.linear("up_proj", mlp_size, hidden_size, bias))),
      down_(weights.pack({weights.linear("down_proj", hidden_size, mlp_size, bias)})) {}

void GatedMlp::add_to(const Tensor& hidden, const Operand& x, StepContext& step) const {
  gated_linear(step.cpu(), x, gate_up_, step.activated());
  add_linear(step.cpu(), step.activated(), down_, hidden);
}

DecoderLayer::DecoderLayer(const WeightLoader& weights, const ModelSpec& model,
                           const LayerSpec& layer, const PagedCache& cache)
    : input_norm_(weights.norm("input_layernorm", model.hidden_size, model.norm_epsilon)),
      attention_(weights.module("self_attn"), model, layer, cache),
      post_attention_norm_(
          weights.norm("post_attention_layernorm", model.hidden_size, model.norm_epsilon)),
      mlp_(weights.module("mlp"), model.hidden_size, model.mlp_size, layer.mlp_bias) {}

void DecoderLayer::update_cache(const Tensor& hidden, StepContext& step) const {
  attention_.update_cache(normalized(input_norm_, hidden, step), step);
}

void DecoderLayer::update_hidden(const Tensor& hidden, StepContext& step) const {
  attention_.add_to(hidden, step);
  mlp_.add_to(hidden, normalized(post_attention_norm_, hidden, step), step);
}

}  // namespace tandem
