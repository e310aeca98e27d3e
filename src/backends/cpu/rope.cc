#include "backends/cpu/rope.h"

#include "ops/kernel_table.h"

namespace tandem {

void gather_angles(Cpu& cpu, std::span<const RopeTable> tables, std::span<const int> table_of,
                   std::span<const RowPlace> places, const HostTensor& angles) {
  constexpr int kValuesWorthOfWork = 16;
  cpu.for_each_row(angles.rows, angles.columns * kValuesWorthOfWork, [&](int row) {
    tables[table_of[row]].write_angles(places[row].position, angles.row(row));
  });
}

void RotateAndStore::run(int first_row, int end_row, int first_column, int end_column) const {
  const HeadShape& shape = cache_.shape;
  for (int column = first_column; column < end_column; column += shape.head_size) {
    const bool query = column < shape.query_width();
    if (query && column % shape.query_stride() != 0) continue;  // a gate
    const int cache_head = (column - shape.query_width()) / shape.head_size;
    for (int row = first_row; row < end_row; ++row) {
      float* head = &projected_.row(row)[column];
      if (query) {
        rotate(row, head, &HeadNorms::query);
      } else if (cache_head < shape.cache_heads) {
        rotate(row, head, &HeadNorms::key);
        cache_.store_key(kernels_, places_[row], cache_head, head);
      } else {
        cache_.store_value(kernels_, places_[row], cache_head - shape.cache_heads, head);
      }
    }
  }
}

void RotateAndStore::rotate(int row, float* head, RmsNorm HeadNorms::* norm) const {
  if (norms_) normalize_in_place(kernels_, {head, head + cache_.shape.head_size}, *norms_.*norm);
  const int pairs = angles_.columns / 2;
  if (pairs == 0) return;
  const float* cos = angles_.row(row).data();
  kernels_.rotate(head, cos, cos + pairs, pairs);
}

}  // namespace tandem
