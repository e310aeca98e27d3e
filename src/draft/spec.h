#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "draft/kinds.h"
#include "model/spec.h"
#include "model/trunk.h"

namespace tandem {

// What the user asked for.
struct DraftOptions {
  bool enabled = true;
  int forced = 0;  // tokens to draft for each sequence and step; 0 goes by measurement
  int width = 4;   // the most branches at one token
  std::optional<std::filesystem::path> drafter;
  std::optional<int> vocabulary;  // a learned drafter guesses among this many of the first tokens
};

// A learned drafter, as far as its config and its tensors' shapes tell.
struct DrafterSpec {
  DrafterKind kind = kMtp;
  std::optional<std::filesystem::path> folder;  // else it lies in the model's checkpoint
  TapSpec taps;
  std::optional<ModelSpec> layer;  // a model of its one layer, which has a place in every page
  std::vector<TokenId> tokens;     // that it can guess
  int output_matrices = 1;
  int heads = 0;  // Medusa's
  int blocks = 0;
  std::int64_t weight_bytes = 0;
};

// The head is read again for each guess, and its errors cost only a few of them.
constexpr Precision draft_head_precision(Precision precision) {
  return precision == Precision::kF32 ? precision : Precision::kInt4;
}

// Fine-tuned checkpoints often keep the MTP layer's key in their config, and lose its tensors. If
// the weights cannot be read, the config is believed.
ModelSpec without_lost_mtp(ModelSpec model, const std::filesystem::path& folder);
// Gives the drafter in `options`, or else the model's own, if any. Throws, with the mismatch, for
// one that does not fit the model.
std::optional<DrafterSpec> read_drafter_spec(const ModelSpec& model, const DraftOptions& options,
                                             Precision precision);
// Such as "auto, with ngram and mtp drafts".
std::string describe_speculation(const DraftOptions& options,
                                 const std::optional<DrafterSpec>& learned);

}  // namespace tandem
