#pragma once

#include <optional>

#include "base/stored_tensor.h"
#include "checkpoint/config.h"

namespace tandem {

// The blocks of an FP8 checkpoint. Throws for a method that Tandem does not read.
std::optional<BlockShape> read_quantization(Config& config);

}  // namespace tandem
