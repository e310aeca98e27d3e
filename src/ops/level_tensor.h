#pragma once

#include <random>
#include <vector>

#include "base/stored_tensor.h"
#include "ops/encoded_tensor.h"

namespace tandem {

// A quantized matrix in memory, as plain numbers.
class LevelTensor final : public EncodedTensor {
 public:
  LevelTensor(WeightFormat format, int rows, int columns)
      : format_(format),
        rows_(rows),
        columns_(columns),
        row_groups_(divide_up(columns, kGroup)),
        groups_(rows * row_groups_) {}

  std::span<QuantizedGroup> row(int index) { return {&groups_[index * row_groups_], row_groups_}; }
  StoredTensor stored() const { return {.rows = rows_, .columns = columns_, .encoded = this}; }

  Description describe() const override {
    const double bits = 8.0 * level_layout(format_).bytes(kSuperGroups) / (kSuperGroups * kGroup);
    return {format_name(format_), bits, columns_, format_, input_order};
  }
  void read_groups(int row, int first_group, std::span<QuantizedGroup> out) const override {
    const QuantizedGroup* from = &groups_[row * row_groups_ + first_group];
    for (QuantizedGroup& group : out) group = *from++;
  }
  bool fetch_row(int row, std::span<float> out) const override {
    read_floats(row, 0, out);
    return true;
  }
  void release(int /*first_row*/, int /*rows*/) const override {}

  std::vector<int> input_order;

 private:
  WeightFormat format_;
  int rows_;
  int columns_;
  std::size_t row_groups_;
  std::vector<QuantizedGroup> groups_;
};

// For checks: it has every level, and factors of both signs. It is the same on every machine.
LevelTensor draw_levels(WeightFormat format, int rows, int columns, std::minstd_rand& random);

}  // namespace tandem
