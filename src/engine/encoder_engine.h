#pragma once

#include <functional>
#include <string>
#include <vector>

#include "model/encoder/encoder_input.h"

namespace tandem {

struct EncoderResult {
  std::vector<float> values;  // each input's in turn
  std::string failure;        // if there are none
};

struct EncoderRequest {
  std::vector<EncoderInput> inputs;  // at least one
  // The engine's thread calls these two, so they must be quick. Neither may throw.
  std::function<bool()> abandoned;
  std::function<void(EncoderResult)> on_end;  // once, unless the request is abandoned
};

// Tokens in, vectors or scores out. Any thread may call it.
class EncoderEngine {
 public:
  virtual ~EncoderEngine() = default;

  virtual void submit(EncoderRequest request) = 0;
};

}  // namespace tandem
