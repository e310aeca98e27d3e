#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "cache/state_pool.h"
#include "checkpoint/checkpoint.h"
#include "draft/drafter_config.h"
#include "draft/options.h"
#include "engine/draft_counts.h"
#include "model/model_cost.h"
#include "model/trunk.h"

namespace tandem {

// The layers of a drafter that reads the model's hidden states, as one. In MTP and either EAGLE,
// the residual stream is a token's embedding and a hidden state, side by side, and the output is
// left in the second half.
struct DraftLayerSpec {
  LayerFactory factory;
  int hidden_size = 0;
  NormSpec norm;
  std::string prefix;  // of `fc` and the embedding
  std::string final_norm;
  bool feeds_back_normalized = false;
  int extra_columns = 0;  // of the hidden state, as in the model's rows
  LayerCost cost;
};

inline std::pair<Tensor, Tensor> halves_of(const Tensor& x) {
  return {x.slice_columns(0, x.columns / 2), x.slice_columns(x.columns / 2, x.columns / 2)};
}

// DFlash's.
struct BlockDrafterSpec {
  std::vector<DraftBlockSpec> blocks;
  int block_rows = 0;
  int first_guessing_row = 1;
  TokenId mask_token = 0;
};

// A whole model that drafts for a larger one.
struct DraftModelSpec {
  static constexpr int kMostRows = 256;  // in one of its passes

  Checkpoint checkpoint;
  ModelSpec spec;
  Formats formats;
  Load row;                // of a row in its layers' matrices
  Load key;                // of that row's attention, for each key
  int most_expanded = 96;  // nodes in one step, each of which takes a spare page and state
  StateCounts states;      // beside those
  std::int64_t page_bytes = 0;
  std::int64_t fixed_bytes = 0;  // all but its head and its pool of pages

  int all_states() const { return states.running > 0 ? states.total() + most_expanded : 0; }
};

// A learned drafter, as far as its config and its tensors' shapes tell.
struct DrafterSpec {
  DrafterKind kind = kMtp;
  std::optional<std::filesystem::path> folder;  // else it lies in the model's checkpoint
  HiddenStateRequest hidden_states;
  std::optional<DraftLayerSpec> layer;  // which has a place in every page of the first cache group
  std::optional<DraftModelSpec> model;  // which has as many pages of its own
  std::optional<BlockDrafterSpec> block;
  std::vector<TokenId> tokens;  // that it can guess
  int output_matrices = 1;
  int heads = 0;  // Medusa's
  int blocks = 0;
  std::int64_t weight_bytes = 0;

  // Whether each of its rows reads the following token, and can be dealt out to ranks.
  bool is_autoregressive_layer() const { return layer && !block; }
};

// The head is read again for each guess, and its errors cost only a few of them.
constexpr WeightFormat draft_head_format(WeightFormat weights) {
  return weights == WeightFormat::kF32 ? weights : WeightFormat::kInt4;
}

inline WeightLoader for_head(const WeightLoader& weights) {
  return weights.at(draft_head_format(weights.format()));
}

// The model that a drafter has to fit.
struct DraftSubject {
  const Checkpoint& checkpoint;
  const ModelSpec& spec;
  Formats formats;
};

// Of the drafter that the options name, or else of the model's own.
DrafterSpec read_drafter_spec(const DraftSubject& subject, const DraftOptions& options);

}  // namespace tandem
