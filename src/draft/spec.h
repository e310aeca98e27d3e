#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "engine/draft_counts.h"
#include "model/profile.h"
#include "model/trunk.h"

namespace tandem {

// The one layer of MTP or of either EAGLE. Its residual stream is a token's embedding and a hidden
// state, side by side, and it leaves its output in the second half.
struct DraftLayerSpec {
  LayerFactory factory;
  int hidden_size = 0;
  NormSpec norm;
  LayerCost cost;
};

inline std::pair<Tensor, Tensor> halves_of(const Tensor& x) {
  return {x.slice_columns(0, x.columns / 2), x.slice_columns(x.columns / 2, x.columns / 2)};
}

// A learned drafter, as far as its config and its tensors' shapes tell.
struct DrafterSpec {
  DrafterKind kind = kMtp;
  std::optional<std::filesystem::path> folder;  // else it lies in the model's checkpoint
  HiddenStateRequest hidden_states;
  std::optional<DraftLayerSpec> layer;  // which has a place in every page of the first cache group
  std::vector<TokenId> tokens;          // that it can guess
  int output_matrices = 1;
  int heads = 0;  // Medusa's
  int blocks = 0;
  std::int64_t weight_bytes = 0;
};

// The head is read again for each guess, and its errors cost only a few of them.
constexpr WeightFormat draft_head_format(WeightFormat weights) {
  return weights == WeightFormat::kF32 ? weights : WeightFormat::kInt4;
}

// Of the drafter in `folder`, or else of the model's own. It guesses among the first `vocabulary`
// tokens, unless it names its own.
DrafterSpec read_drafter_spec(const ModelSpec& model,
                              const std::optional<std::filesystem::path>& folder,
                              std::optional<int> vocabulary, Formats formats);

}  // namespace tandem
