#pragma once

// AMX's tiles as arrays. It traps where the processor would fault.

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tandem {
namespace {

class TileRegisters {
 public:
  // Read as bytes, so that the layout is checked too.
  template <typename Config>
  explicit TileRegisters(const Config& config) {
    std::uint8_t bytes[64];
    static_assert(sizeof(config) == sizeof(bytes));
    std::memcpy(bytes, &config, sizeof(bytes));
    require(bytes[0] == 1);
    for (int i = 1; i < 16; ++i) require(bytes[i] == 0);
    for (int index = 0; index < 16; ++index) {
      const int width = bytes[16 + 2 * index] | bytes[17 + 2 * index] << 8;
      const int rows = bytes[48 + index];
      require(width <= 64 && rows <= 16 && (width == 0) == (rows == 0));
      require(index < kTiles || rows == 0);
      if (index < kTiles) tiles_[index] = {rows, width};
    }
  }

  template <int kTile>
  void zero() {
    std::memset(tile<kTile>().bytes, 0, sizeof(Register::bytes));
  }

  template <int kTile>
  void load(const void* from, std::size_t stride) {
    Register& to = tile<kTile>();
    for (int row = 0; row < to.rows; ++row)
      std::memcpy(to.bytes[row], static_cast<const std::byte*>(from) + row * stride, to.width);
  }

  template <int kTile>
  void store(void* to, std::size_t stride) {
    const Register& from = tile<kTile>();
    for (int row = 0; row < from.rows; ++row)
      std::memcpy(static_cast<std::byte*>(to) + row * stride, from.bytes[row], from.width);
  }

  template <int kSums, int kLeft, int kRight>
  void add_products() {
    static_assert(kSums != kLeft && kSums != kRight && kLeft != kRight);
    tdpbssd(tile<kSums>(), tile<kLeft>(), tile<kRight>());
  }

 private:
  static constexpr int kTiles = 8;

  struct Register {
    int rows;
    int width;
    std::int8_t bytes[16][64];
  };

  static void require(bool condition) {
    if (!condition) __builtin_trap();
  }

  static void tdpbssd(Register& sums, const Register& left, const Register& right) {
    require(sums.rows == left.rows && sums.width == right.width && left.width == 4 * right.rows);
    for (int row = 0; row < sums.rows; ++row) {
      for (int at = 0; at < sums.width; at += 4) {
        std::int32_t sum = 0;
        std::memcpy(&sum, &sums.bytes[row][at], 4);
        for (int quad = 0; quad < right.rows; ++quad) {
          const std::int8_t* a = &left.bytes[row][4 * quad];
          const std::int8_t* b = &right.bytes[quad][at];
          sum += a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3];
        }
        std::memcpy(&sums.bytes[row][at], &sum, 4);
      }
    }
  }

  template <int kTile>
  Register& tile() {
    static_assert(kTile < kTiles);
    require(tiles_[kTile].rows > 0 && tiles_[kTile].width % 4 == 0);
    return tiles_[kTile];
  }

  Register tiles_[kTiles];
};

}  // namespace
}  // namespace tandem
