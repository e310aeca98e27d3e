#include "model/ends.h"

#include "checkpoint/language_model_names.h"
#include "model/layers/norm.h"

namespace tandem {
namespace {

StoredTensor find_by_token(const WeightLoader& weights, const std::string& module,
                           const ModelSpec& spec) {
  return weights
      .tensor(module + ".weight", {spec.vocab_size + spec.padding_tokens, spec.hidden_size})
      .slice_rows(0, spec.vocab_size);
}

// Its error goes straight into the logits.
Matrix pack_head(const WeightLoader& root, const ModelSpec& spec, const Split& vocabulary) {
  const WeightFormat asked = root.format();
  const StoredLinear head{.weight = find_head(root, spec), .role = LinearRole::kSensitive};
  return root.at(asked == WeightFormat::kMixed ? asked : at_least_int8(asked))
      .pack({.parts = {&head, 1}, .chosen_panels = own_panels(vocabulary)});
}

}  // namespace

WeightLoader language_model(const WeightLoader& root, const ModelSpec& spec) {
  // An embedder's checkpoint holds that module alone, and so does GPT-2's.
  if (root.has_module(spec.names.layers) || root.has_module(spec.names.embedding)) return root;
  for (const std::string_view name : kLanguageModelNames) {
    if (root.has_module(std::string(name))) return root.module(std::string(name));
  }
  return root.module("model");
}

std::string layer_name(const ModelSpec& spec, int layer) {
  return spec.names.layers + "." + std::to_string(layer);
}

RmsNorm load_final_norm(const WeightLoader& root, const ModelSpec& spec) {
  return load_norm(language_model(root, spec), spec.names.final_norm, spec.hidden_size, spec.norm);
}

StoredTensor find_embedding(const WeightLoader& root, const ModelSpec& spec) {
  return find_by_token(language_model(root, spec), spec.names.embedding, spec);
}

// Some tied checkpoints store the head as well. As in transformers, that copy is then used.
StoredTensor find_head(const WeightLoader& root, const ModelSpec& spec) {
  if (!spec.names.head.empty())
    return find_by_token(language_model(root, spec), spec.names.head, spec);
  const std::string name = root.spelled("language_model.lm_head", "lm_head");
  if (spec.tied_embeddings && !root.has(name + ".weight")) return find_embedding(root, spec);
  return find_by_token(root, name, spec);
}

Ends::Ends(const WeightLoader& root, Workspace& space, const ModelSpec& spec,
           const TensorShare& share)
    : backend_(space.backend()),
      embedding_(find_embedding(root, spec)),
      embedding_scale_(spec.embedding_scale),
      final_norm_(load_final_norm(root, spec)),
      vocabulary_(share.split(spec.vocab_size, kPanel)),
      head_(pack_head(root, spec, vocabulary_)),
      logit_scale_(spec.logit_scale),
      logit_cap_(spec.logit_cap),
      head_input_(space.activations("head input", spec.hidden_size, head_.format)),
      logits_(space.tensor("logits", head_.outputs)) {}

void Ends::embed(std::span<const TokenId> tokens, const Tensor& out) const {
  backend_.embed(tokens, embedding_, embedding_scale_, out.slice_columns(0, embedding_.columns));
}

Tensor Ends::logits(const Tensor& hidden) const {
  const Activations x = head_input_.first_rows(hidden.rows);
  const Tensor logits = logits_.first_rows(hidden.rows);
  backend_.normalize(hidden.slice_columns(0, x.columns), final_norm_, x);
  backend_.linear(x, head_, Store{.out = logits, .scale = logit_scale_}, {});
  if (logit_cap_) backend_.activate(logits, soft_cap(*logit_cap_));
  return logits;
}

}  // namespace tandem
