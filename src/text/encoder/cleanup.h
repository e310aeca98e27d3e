#pragma once

// Normalizers that lose some of a text, which must be valid UTF-8.

#include <string>
#include <string_view>

namespace tandem {

// BertNormalizer, whose last step alone is the Lowercase normalizer.
struct BertCleanup {
  bool drops_controls = false;  // and turns all white space into spaces
  bool spaces_ideographs = false;
  bool strips_accents = false;
  bool lowercases = false;

  std::string operator()(std::string_view text) const;
};

struct StripSpace {
  bool left = false;
  bool right = false;

  std::string operator()(std::string_view text) const;
};

}  // namespace tandem
