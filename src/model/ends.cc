#include "model/ends.h"

#include "model/layers/norm.h"

namespace tandem {
namespace {

// Its error goes straight into the logits.
Matrix pack_head(const WeightLoader& root, const ModelSpec& spec) {
  const WeightFormat asked = root.format();
  return root.at(asked == WeightFormat::kMixed ? asked : at_least_int8(asked))
      .pack_one({.weight = find_head(root, spec), .role = LinearRole::kSensitive});
}

}  // namespace

WeightLoader language_model(const WeightLoader& root) {
  // An embedder's checkpoint holds that module alone.
  if (root.has_module("layers") || root.has_module("embed_tokens")) return root;
  return root.module(root.spelled("model.language_model", "model"));
}

StoredTensor find_embedding(const WeightLoader& root, const ModelSpec& spec) {
  return language_model(root).tensor("embed_tokens.weight", {spec.vocab_size, spec.hidden_size});
}

// Some tied checkpoints store the head as well. As in transformers, that copy is then used.
StoredTensor find_head(const WeightLoader& root, const ModelSpec& spec) {
  if (spec.tied_embeddings && !root.has("lm_head.weight")) return find_embedding(root, spec);
  return root.tensor("lm_head.weight", {spec.vocab_size, spec.hidden_size});
}

Ends::Ends(const WeightLoader& root, Workspace& space, const ModelSpec& spec)
    : backend_(space.backend()),
      embedding_(find_embedding(root, spec)),
      embedding_scale_(spec.embedding_scale),
      final_norm_(load_norm(language_model(root), "norm", spec.hidden_size, spec.norm)),
      head_(pack_head(root, spec)),
      logit_scale_(spec.logit_scale),
      head_input_(space.activations("head input", spec.hidden_size, head_.format)),
      logits_(space.tensor("logits", spec.vocab_size)) {}

void Ends::embed(std::span<const TokenId> tokens, const Tensor& out) const {
  backend_.embed(tokens, embedding_, embedding_scale_, out);
}

Tensor Ends::logits(const Tensor& hidden) const {
  const Activations x = head_input_.first_rows(hidden.rows);
  const Tensor logits = logits_.first_rows(hidden.rows);
  backend_.normalize(hidden, final_norm_, x);
  backend_.linear(x, head_, Store{.out = logits, .scale = logit_scale_}, {});
  return logits;
}

}  // namespace tandem
