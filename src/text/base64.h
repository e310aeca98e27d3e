#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace tandem {

std::string to_base64(std::span<const std::byte> bytes);
// Throws an Error for a character outside the alphabet.
std::string from_base64(std::string_view text);

}  // namespace tandem
