#pragma once

#include <string_view>

#include "checkpoint/gguf/metadata.h"

namespace tandem::gguf {

// A value of general.architecture. Several of Hugging Face's model types may share one.
struct Architecture {
  enum Kind { kLlama, kSmolLm3, kGranite, kQwen2, kQwen3, kQwen35, kDeepSeek };

  std::string_view name;
  Kind kind;

  // Within a head of q and of k, the converter has moved rows i and i + size / 2 to 2i and 2i + 1.
  bool interleaves_rope_pairs() const {
    return kind == kLlama || kind == kSmolLm3 || kind == kGranite;
  }
  bool covers(std::string_view model_type) const;
};

// Throws, naming it, for one that Tandem does not know.
const Architecture& find_architecture(const Metadata& metadata);

}  // namespace tandem::gguf
