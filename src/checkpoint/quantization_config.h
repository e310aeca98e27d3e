#pragma once

#include <filesystem>
#include <optional>

#include "checkpoint/quantized/method.h"

namespace tandem {

// How the checkpoint in `folder` is quantized, if it is. Throws for a method that is not read.
std::optional<QuantMethod> read_quant_method(const std::filesystem::path& folder);

}  // namespace tandem
