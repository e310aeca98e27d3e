#include "checkpoint/checkpoint.h"

#include <nlohmann/json.hpp>

#include "checkpoint/container.h"
#include "checkpoint/gguf/file_names.h"

namespace tandem {

Json Document::json() const { return parse_json_object(text, origin); }

Checkpoint::Checkpoint(std::filesystem::path path) {
  // A snapshot whose safetensors have yet to come may hold a GGUF file from earlier.
  std::error_code ignored;
  const bool has_config = std::filesystem::exists(path / "config.json", ignored);
  const auto file = has_config ? std::nullopt : gguf::find_file(path);
  container_ = file ? open_gguf(*file) : open_folder(std::move(path));
}

const std::filesystem::path& Checkpoint::path() const { return container_->path(); }

Config Checkpoint::config() const { return container_->config(); }

std::optional<Document> Checkpoint::document(std::string_view name) const {
  return container_->document(name);
}

std::optional<Quantization> Checkpoint::quantization() const { return container_->quantization(); }

std::unique_ptr<TensorSource> Checkpoint::open_tensors() const {
  return container_->open_tensors();
}

}  // namespace tandem
