#pragma once

#include <string>
#include <string_view>

#include "text/bpe/normalizer.h"

namespace tandem::bpe {

// The decoders of tokenizer.json, as far as they act on one token at a time.
struct Decoder {
  Normalizer replacements;
  bool byte_level = false;
  bool byte_fallback = false;
  bool strips_leading_space = false;

  std::string bytes_of(std::string_view spelling, bool is_added) const;
};

}  // namespace tandem::bpe
