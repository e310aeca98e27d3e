#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include "ops/scalar/float_bits.h"

namespace tandem::gguf {

static_assert(std::endian::native == std::endian::little);

// Nothing in a file need be aligned.
template <typename T>
[[gnu::always_inline]] inline T read_as(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

[[gnu::always_inline]] inline float read_half(const void* from) {
  return from_f16(read_as<std::uint16_t>(from));
}

}  // namespace tandem::gguf
