#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/bpe/pattern.h"
#include "text/encoder/character_map.h"
#include "text/encoder/cleanup.h"
#include "text/unicode.h"

namespace tandem::bpe {

struct Prepend {
  std::string prefix;
};

struct Replace {
  Pattern pattern;
  std::string content;
};

using NormalizerStep =
    std::variant<NormalForm, Prepend, Replace, BertCleanup, StripSpace, CharacterMap>;
using Normalizer = std::vector<NormalizerStep>;

struct ByteRange {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
};

struct NormalizedText {
  std::string text;
  // For each byte of `text`, the bytes of the input that it came from. Only if asked for.
  std::vector<ByteRange> sources;
};

NormalizedText normalize(const Normalizer& normalizer, std::string_view text, bool track_sources);

}  // namespace tandem::bpe
