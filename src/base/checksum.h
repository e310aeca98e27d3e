#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tandem {

// Tells of accidents, at the speed of memory. A change within one 8-byte word always shows.
std::uint64_t checksum_of(std::span<const std::byte> bytes);

}  // namespace tandem
