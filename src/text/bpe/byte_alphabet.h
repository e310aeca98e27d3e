#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tandem::bpe {

// Byte-level vocabularies spell each byte as one visible character: a space is Ġ.
std::string to_byte_alphabet(std::string_view bytes);
// Nothing if `spelling` has a character from outside that alphabet.
std::optional<std::string> from_byte_alphabet(std::string_view spelling);

// Byte-fallback vocabularies have a token for each byte: a line feed is <0x0A>.
std::string byte_token(unsigned char byte);
std::optional<char> from_byte_token(std::string_view spelling);

}  // namespace tandem::bpe
