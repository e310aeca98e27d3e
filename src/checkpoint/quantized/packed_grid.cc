#include "checkpoint/quantized/packed_grid.h"

#include <cstring>

namespace tandem {
namespace {

std::uint32_t word_at(const std::byte* from) {
  std::uint32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return word;
}

std::uint64_t nibbles_to_bytes(std::uint64_t word) {
  word = (word | word << 16) & 0x0000ffff0000ffff;
  word = (word | word << 8) & 0x00ff00ff00ff00ff;
  return (word | word << 4) & 0x0f0f0f0f0f0f0f0f;
}

int evens_first_place(int place) { return place / 8 * 8 + place % 2 * 4 + place % 8 / 2; }

}  // namespace

int PackedGrid::at(int row, int column) const {
  const std::byte* line = tensor.bytes.data() + (lines_are_rows ? row : column) * line_stride;
  const int place = lines_are_rows ? column : row;
  const std::size_t bit = std::size_t{1} * bits * (evens_first ? evens_first_place(place) : place);
  // By bytes, since a line of an 8-bit type need not end with a whole word.
  const auto byte = [&](std::size_t index) {
    const std::byte* word = line + index / 4 * word_stride;
    if (word_addend == 0) return std::to_integer<std::uint32_t>(word[index % 4]);
    return (word_at(word) + word_addend) >> (index % 4 * 8) & 0xff;
  };
  std::uint32_t found = byte(bit / 8);
  if (bit % 8 + bits > 8) found |= byte(bit / 8 + 1) << 8;
  return static_cast<int>((found >> bit % 8 & ((1U << bits) - 1)) ^ (is_signed ? 0x80 : 0));
}

void PackedGrid::read_run(int row, int first_column, std::span<std::uint8_t> out) const {
  // Locals, since a store of a byte might otherwise change any member.
  std::uint8_t* to = out.data();
  const int count = static_cast<int>(out.size());
  int done = 0;
  const bool is_plain = word_addend == 0 && (bits == 4 || bits == 8);
  if (is_plain && !lines_are_rows && bits == 4) {
    const int place = evens_first ? evens_first_place(row) : row;
    const std::size_t stride = line_stride;
    const std::byte* from =
        tensor.bytes.data() + first_column * stride + place / 8 * word_stride + place % 8 / 2;
    for (const int shift = place % 2 * 4; done < count; ++done) {
      to[done] = std::to_integer<int>(from[done * stride]) >> shift & 15;
    }
  } else if (is_plain && lines_are_rows && !evens_first && first_column % 8 == 0) {
    const std::size_t stride = word_stride;
    const std::byte* from = tensor.bytes.data() + row * line_stride;
    if (bits == 4) {
      for (; done + 8 <= count; done += 8) {
        const std::uint64_t levels =
            nibbles_to_bytes(word_at(from + (first_column + done) / 8 * stride));
        std::memcpy(to + done, &levels, sizeof levels);
      }
    } else {
      for (const std::uint32_t signs = is_signed ? 0x80808080 : 0; done + 4 <= count; done += 4) {
        const std::uint32_t levels = word_at(from + (first_column + done) / 4 * stride) ^ signs;
        std::memcpy(to + done, &levels, sizeof levels);
      }
    }
  }
  for (; done < count; ++done) to[done] = at(row, first_column + done);
}

void PackedGrid::gather(int row, std::span<const int> columns, std::uint8_t* out) const {
  if (bits != 4 || !lines_are_rows || evens_first || word_addend != 0) {
    for (const int column : columns) *out++ = at(row, column);
    return;
  }
  const std::byte* line = tensor.bytes.data() + row * line_stride;
  const std::size_t stride = word_stride;
  for (const unsigned column : columns) {
    *out++ =
        std::to_integer<int>(line[column / 8 * stride + column % 8 / 2]) >> column % 2 * 4 & 15;
  }
}

void PackedGrid::release(int first_row, int rows) const {
  const bool rows_lie_apart = lines_are_rows && word_stride == 4;
  tensor.file->release(rows_lie_apart
                           ? tensor.bytes.subspan(first_row * line_stride, rows * line_stride)
                           : tensor.bytes);
}

}  // namespace tandem
