#include "text/bpe/byte_alphabet.h"

#include <fmt/core.h>

#include <array>
#include <charconv>

#include "text/utf8.h"

namespace tandem::bpe {
namespace {

struct Alphabet {
  std::array<char32_t, 256> letters{};
  std::array<std::optional<char>, 256 + 68> bytes{};
};

// Visible Latin-1 characters stand for themselves; the other 68 bytes take the codes from 256 up.
constexpr Alphabet kAlphabet = [] {
  Alphabet alphabet;
  char32_t spare = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    alphabet.letters[byte] = visible ? byte : spare++;
    alphabet.bytes[alphabet.letters[byte]] = std::optional(static_cast<char>(byte));
  }
  return alphabet;
}();

}  // namespace

std::string to_byte_alphabet(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) {
    append_utf8(spelling, kAlphabet.letters[static_cast<unsigned char>(byte)]);
  }
  return spelling;
}

std::optional<std::string> from_byte_alphabet(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const Utf8Character letter = first_character(spelling);
    if (letter.code >= kAlphabet.bytes.size() || !kAlphabet.bytes[letter.code]) return std::nullopt;
    bytes += *kAlphabet.bytes[letter.code];
    spelling.remove_prefix(letter.size);
  }
  return bytes;
}

std::string byte_token(unsigned char byte) { return fmt::format("<0x{:02X}>", byte); }

std::optional<char> from_byte_token(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) {
    return std::nullopt;
  }
  unsigned char byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5])
    return std::nullopt;
  return static_cast<char>(byte);
}

}  // namespace tandem::bpe
