#include "model/layers/token_indexer.h"

namespace tandem {

TokenIndexer::TokenIndexer(const LayerKit& kit, const Spec& spec, RopeSlot rope, int query_rank)
    : spec_(spec),
      rope_(rope),
      key_projection_(kit, kit.hidden_size,
                      {{"wk", spec.shape.head_size, false, LinearRole::kSensitive}}),
      key_norm_{kit.weights.vector("k_norm.weight", spec.shape.head_size),
                kit.weights.vector("k_norm.bias", spec.shape.head_size), 1e-6F},
      query_projection_(kit, query_rank, {{"wq_b", spec.shape.heads * spec.shape.head_size}}),
      weight_projection_(kit.at(WeightFormat::kF32), kit.hidden_size,
                         {{"weights_proj", spec.shape.heads}}),
      index_(kit, spec.shape),
      exact_input_(kit.at(WeightFormat::kF32).activations("input", kit.hidden_size)),
      keys_(kit.space.tensor("index keys", spec.shape.head_size)),
      queries_(kit.space.tensor("index queries", query_projection_.outputs())),
      weights_(kit.space.tensor("index weights", spec.shape.heads)) {}

void TokenIndexer::cache(const Activations& x, StepContext& step) const {
  const Tensor keys = key_projection_.into(keys_, x, step);
  step.backend().layer_norm(keys, key_norm_, keys, {}, Basis::kPlain);
  step.backend().rotate(keys, keys.columns, step.angles(rope_), spec_.interleaved);
  index_.store(keys, step);
}

// The model scales all scores alike, which changes no choice.
void TokenIndexer::choose(const Input& input, const Activations& query_latents,
                          const Tensor& chosen, StepContext& step) const {
  const Tensor queries = query_projection_.into(queries_, query_latents, step);
  step.backend().rotate(queries, spec_.shape.head_size, step.angles(rope_), spec_.interleaved);
  weight_projection_.into(weights_, input.into(exact_input_, step), step);
  index_.choose(queries, weights_, chosen, step);
}

}  // namespace tandem
