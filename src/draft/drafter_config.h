#pragma once

// What the configs of learned drafters have in common. Their tensors say more than they do: many
// are copies of the model's config, with keys that do not hold for the drafter.

#include <string>
#include <vector>

#include "checkpoint/config.h"
#include "checkpoint/tensor_source.h"
#include "model/layers/gated_mlp.h"
#include "model/layers/self_attention.h"

namespace tandem {

// A decoder layer like Llama's, perhaps with Qwen's biases or norms.
struct DraftBlockSpec {
  std::string name;
  int hidden_size = 0;
  NormSpec norm;
  SelfAttention::Spec attention;
  GatedMlp::Spec mlp;
};

// Of the layers whose tensors lie under `names`. Throws unless they fit the model.
std::vector<DraftBlockSpec> read_draft_blocks(const ModelSpec& model, Config& config,
                                              const TensorSource& tensors,
                                              const std::vector<std::string>& names);
// `prefix` followed by 0, 1 and so on, as far as there are tensors.
std::vector<std::string> numbered_modules(const TensorSource& tensors, const std::string& prefix);

// The tokens of the head's rows, or none if it has the model's vocabulary.
std::vector<TokenId> read_head_tokens(const ModelSpec& model, Config& config,
                                      TensorSource& tensors);
// Those of the model's head that Tandem's trainer has chosen, if any.
std::vector<TokenId> read_chosen_tokens(const ModelSpec& model, Config& config);
// Throws, naming `key`, unless the model has all of these layers.
void require_source_layers(const ModelSpec& model, Config& config, std::string_view key,
                           std::span<const int> layers);

}  // namespace tandem
