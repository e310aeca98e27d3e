#pragma once

// The checkpoints that `tandem quantize` writes. They are safetensors, in which a quantized matrix
// is a tensor of bytes whose rows each lie in the LevelLayout of its format.

#include <string>

#include "ops/formats.h"

namespace tandem {

// In the `quantization_config`. It changes whenever a LevelLayout does.
constexpr int kTandemFormatVersion = 1;

// Of the tensor that stands for the matrix `name`, such as lm_head.weight_Q6_K.
std::string packed_name(const std::string& name, WeightFormat format);

}  // namespace tandem
