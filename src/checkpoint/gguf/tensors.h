#pragma once

#include <memory>

#include "checkpoint/config.h"
#include "checkpoint/gguf/files.h"
#include "checkpoint/tensor_source.h"

namespace tandem::gguf {

// Of a model or a LoRA adapter. `model` is the config of the model, in Hugging Face's terms.
std::unique_ptr<TensorSource> open_tensors(std::shared_ptr<const Files> files, Config model);

}  // namespace tandem::gguf
