#include "text/bpe/decoder.h"

#include <optional>

#include "text/bpe/byte_alphabet.h"

namespace tandem::bpe {

std::string Decoder::bytes_of(std::string_view spelling, bool is_added) const {
  std::string text = normalize(replacements, spelling, /*track_sources=*/false).text;
  if (byte_fallback) {
    if (const std::optional<char> byte = from_byte_token(text)) return {*byte};
  }
  // Added tokens are matched in plain text, so they are not spelled in the byte alphabet.
  if (byte_level && !is_added) return from_byte_alphabet(text).value_or(text);
  return text;
}

}  // namespace tandem::bpe
