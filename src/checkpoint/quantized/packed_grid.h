#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "checkpoint/safetensors.h"

namespace tandem {

// Unsigned integers of up to 8 bits by row (a matrix's output) and column (an input, or a group of
// them). They are packed without gaps, lowest bits first, into lines of 32-bit words.
struct PackedGrid {
  RawTensor tensor;
  int bits = 0;
  bool lines_are_rows = true;   // or else columns
  std::size_t line_stride = 0;  // in bytes, as is the next
  std::size_t word_stride = 4;
  bool evens_first = false;  // a word holds places 0, 2, 4, 6, 1, 3, 5, 7
  bool is_signed = false;    // then each is read with half of its range added
  std::uint32_t word_addend = 0;

  // The words of each line follow one another.
  static PackedGrid by_lines(const RawTensor& tensor, int bits, int lines, bool lines_are_rows) {
    return {tensor, bits, lines_are_rows, tensor.bytes.size() / lines};
  }
  // The first words of all lines come first, then the second words.
  static PackedGrid by_words(const RawTensor& tensor, int bits, int lines, bool lines_are_rows) {
    return {tensor, bits, lines_are_rows, 4, std::size_t{4} * lines};
  }

  int at(int row, int column) const;
  void read_run(int row, int first_column, std::span<std::uint8_t> out) const;
  void gather(int row, std::span<const int> columns, std::uint8_t* out) const;
  // Says that these rows will not be read again soon.
  void release(int first_row, int rows) const;
};

}  // namespace tandem
