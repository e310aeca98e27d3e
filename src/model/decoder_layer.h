#pragma once

#include <optional>

#include "kernels/matrix.h"
#include "kernels/rope.h"
#include "model/spec.h"
#include "model/step_context.h"
#include "model/weight_loader.h"

namespace tandem {

class SelfAttention {
 public:
  SelfAttention(const WeightLoader& weights, const ModelSpec& model, const LayerSpec& layer,
                const PagedCache& cache);

  // Caches the rows' keys and values, and leaves their queries in the step.
  void update_cache(const Operand& x, StepContext& step) const;
  void add_to(const Tensor& hidden, StepContext& step) const;

 private:
  Matrix qkv_;
  Matrix output_;
  std::optional<HeadNorms> head_norms_;
  std::optional<int> window_;
  PagedCache cache_;
};

class GatedMlp {
 public:
  GatedMlp(const WeightLoader& weights, int hidden_size, int mlp_size, bool bias);

  void add_to(const Tensor& hidden, const Operand& x, StepContext& step) const;

 private:
  GatedMatrix gate_up_;
  Matrix down_;
};

// A layer runs in two halves, because a row that nobody reads needs only the first half of the
// last.
class DecoderLayer {
 public:
  DecoderLayer(const WeightLoader& weights, const ModelSpec& model, const LayerSpec& layer,
               const PagedCache& cache);

  void update_cache(const Tensor& hidden, StepContext& step) const;
  void update_hidden(const Tensor& hidden, StepContext& step) const;

 private:
  RmsNorm input_norm_;
  SelfAttention attention_;
  RmsNorm post_attention_norm_;
  GatedMlp mlp_;
};

}  // namespace tandem
