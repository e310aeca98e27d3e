#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "checkpoint/config.h"
#include "checkpoint/quantization.h"
#include "checkpoint/tensor_source.h"

namespace tandem {

// The documents that hold a tokenizer. The first that a checkpoint has counts.
inline constexpr std::array kTokenizerFiles = {"tokenizer.json", "tekken.json", "tiktoken.model"};

// One of the texts that describe a model.
struct Document {
  std::string text;
  std::string origin;  // names it in errors

  // Throws an Error unless the text is a JSON object.
  Json json() const;
};

// A model as it is stored: its config, its other documents and its tensors, all by the names that
// they have in a Hugging Face folder, whatever the container. Nothing is read before it is asked
// for. Copies are cheap, and any number of threads may use one.
class Checkpoint {
 public:
  class Container;

  explicit Checkpoint(std::filesystem::path path);

  const std::filesystem::path& path() const;
  Config config() const;
  // Such as "tokenizer.json", "chat_template.jinja" or "generation_config.json".
  std::optional<Document> document(std::string_view name) const;
  // Nothing if its weights are floats. Throws if Tandem cannot read them.
  std::optional<Quantization> quantization() const;
  std::unique_ptr<TensorSource> open_tensors() const;

 private:
  std::shared_ptr<const Container> container_;
};

}  // namespace tandem
