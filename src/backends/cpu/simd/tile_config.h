#pragma once

#include <cstdint>

namespace tandem {

// What ldtilecfg reads: the shapes of AMX's tiles. Palette 1 has eight, of up to 16 rows of 64
// bytes.
struct alignas(64) TileConfig {
  std::uint8_t palette = 1;
  std::uint8_t start_row = 0;
  std::uint8_t reserved[14] = {};
  std::uint16_t row_bytes[16] = {};
  std::uint8_t rows[16] = {};
};
static_assert(sizeof(TileConfig) == 64);

}  // namespace tandem
