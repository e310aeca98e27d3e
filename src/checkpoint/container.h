#pragma once

#include "checkpoint/checkpoint.h"

namespace tandem {

// One way to store a checkpoint. One that has no files of Hugging Face's makes up the documents
// from its own metadata, and maps its tensors' names.
class Checkpoint::Container {
 public:
  virtual ~Container() = default;

  virtual const std::filesystem::path& path() const = 0;
  virtual Config config() const = 0;
  virtual std::optional<Document> document(std::string_view name) const = 0;
  virtual std::optional<Quantization> quantization() const = 0;
  virtual std::unique_ptr<TensorSource> open_tensors() const = 0;
};

// JSON and Jinja files beside safetensors.
std::shared_ptr<const Checkpoint::Container> open_folder(std::filesystem::path folder);
// A GGUF file, or the first of its parts.
std::shared_ptr<const Checkpoint::Container> open_gguf(std::filesystem::path file);

}  // namespace tandem
