#pragma once

#include "model/spec.h"
#include "model/weight_loader.h"

namespace tandem {

// The module that holds the embedding, the layers and the final norm.
inline WeightLoader language_model(const WeightLoader& root) {
  return root.module(root.spelled("model.language_model", "model"));
}

inline StoredTensor find_embedding(const WeightLoader& root, const ModelSpec& spec) {
  return language_model(root).tensor("embed_tokens.weight", {spec.vocab_size, spec.hidden_size});
}

// Some tied checkpoints store the head as well. As in transformers, that copy is then used.
inline StoredTensor find_head(const WeightLoader& root, const ModelSpec& spec) {
  if (spec.tied_embeddings && !root.has("lm_head.weight")) return find_embedding(root, spec);
  return root.tensor("lm_head.weight", {spec.vocab_size, spec.hidden_size});
}

}  // namespace tandem
