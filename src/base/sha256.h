#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace tandem {

using Sha256 = std::array<std::uint8_t, 32>;

// Of the parts and their lengths, so that no two lists of parts run together.
Sha256 sha256_of(std::initializer_list<std::string_view> parts);

}  // namespace tandem
