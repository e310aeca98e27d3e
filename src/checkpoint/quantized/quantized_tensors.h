#pragma once

#include <filesystem>
#include <memory>

#include "checkpoint/quantized/method.h"

namespace tandem {

// The safetensors of a folder, with each quantized matrix under the name and in the shape that it
// had before. Only shapes() and shape_of() tell of the tensors as they are stored.
std::unique_ptr<TensorSource> open_quantized(const std::filesystem::path& folder,
                                             QuantMethod method);

}  // namespace tandem
