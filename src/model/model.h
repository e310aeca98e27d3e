#pragma once

#include "kernels/tensor.h"
#include "model/step.h"

namespace tandem {

// Turns a Step into logits.
class Model {
 public:
  // Logits come in blocks of at most this many rows, so that scoring a prompt takes little memory.
  static constexpr int kLogitRows = 48;

  virtual ~Model() = default;

  virtual int vocab_size() const = 0;
  virtual void forward(const Step& step) = 0;
  // The logits of some of the last step's read rows, counted among those. Valid, and the caller's
  // to overwrite, until the next call.
  virtual Tensor logits(int first, int count) = 0;
  // The hidden states that a drafter has asked for, with a row for each of the last step's.
  virtual Tensor taps() const { return {}; }
};

}  // namespace tandem
