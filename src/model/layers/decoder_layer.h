#pragma once

#include <memory>

#include "model/layers/block.h"

namespace tandem {

// Where a layer keeps what it knows of earlier rows. It uses one of the two.
struct LayerMemory {
  PagedCache cache;
  RecurrentStates states;
};

class DecoderLayer {
 public:
  DecoderLayer(const BlockKit& kit, const LayerSpec& layer, const LayerMemory& memory);

  // The halves are a Mixer's.
  Tensor update_cache(const Tensor& input, StepContext& step) const;
  void update_hidden(const Tensor& hidden, const Tensor& carried, StepContext& step) const;

 private:
  RmsNorm input_norm_;
  std::unique_ptr<Mixer> mixer_;
  RmsNorm post_attention_norm_;
  std::unique_ptr<FeedForward> feed_forward_;
};

}  // namespace tandem
