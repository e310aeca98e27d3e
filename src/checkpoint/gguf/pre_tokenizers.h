#pragma once

#include <array>
#include <span>
#include <string_view>

#include "checkpoint/gguf/metadata.h"

namespace tandem::gguf {

// A file does not store how text is cut into words, only a name that implies it.
struct PreTokenizer {
  std::string_view names;                    // each followed by a space
  std::array<std::string_view, 6> patterns;  // each cuts the pieces that those before it left
  bool ignores_merges = false;               // a word that is in the vocabulary is one token
  bool adds_bos = false;                     // unless the file says otherwise

  // Converters name it for any that they do not know.
  bool is_fallback() const { return names == "default "; }
};

// Throws, naming it, for one that Tandem does not know.
const PreTokenizer& find_pre_tokenizer(const Metadata& metadata,
                                       std::span<const std::string_view> tokens);

}  // namespace tandem::gguf
