#pragma once

#include <optional>

#include "quantize/error_feedback.h"

namespace tandem {

// Rounds the linears that read one input, as well as its moments allow.
class CalibratedRounding {
 public:
  // Knows nothing of the inputs.
  CalibratedRounding() = default;
  CalibratedRounding(Host& host, InputMoments moments);

  // Writes each row by itself, in the format's LevelLayout. `out` must start as zeros.
  void round(Host& host, const StoredTensor& tensor, WeightFormat format,
             std::span<std::byte> out) const;

 private:
  std::vector<float> importance_;
  std::optional<ErrorFeedback> feedback_;
};

}  // namespace tandem
