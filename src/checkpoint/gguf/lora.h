#pragma once

#include <filesystem>
#include <memory>

#include "checkpoint/config.h"
#include "checkpoint/tensor_source.h"

namespace tandem::gguf {

// An adapter from llama.cpp's convert_lora_to_gguf.py. Each module's rank is that of its tensors.
struct Lora {
  std::unique_ptr<TensorSource> tensors;  // by PEFT's names
  std::optional<double> alpha;            // without it, updates are not scaled
};

// `model` is the config of the model that it adapts, which may be in any container.
Lora open_lora(const std::filesystem::path& file, Config model);

}  // namespace tandem::gguf
