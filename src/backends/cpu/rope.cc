#include "backends/cpu/rope.h"

#include <algorithm>

#include "ops/kernel_table.h"

namespace tandem {

void gather_angles(Cpu& cpu, std::span<const RopeTable> tables, std::span<const int> table_of,
                   std::span<const RowPlace> places, const HostTensor& angles) {
  constexpr int kValuesWorthOfWork = 16;
  cpu.for_each_row(angles.rows, angles.columns * kValuesWorthOfWork, [&](int row) {
    tables[table_of[row]].write_angles(places[row].position, angles.row(row));
  });
}

void rotate_heads(Cpu& cpu, const HostTensor& x, int head_size, const HostTensor& angles,
                  bool interleaved) {
  const int pairs = angles.columns / 2;
  cpu.for_each_row(x.rows, x.columns, [&](int row) {
    const float* cos = angles.row(row).data();
    for (int column = 0; column < x.columns; column += head_size) {
      float* head = &x.row(row)[column];
      if (!interleaved) cpu.kernels().rotate(head, cos, cos + pairs, pairs);
      for (int pair = 0; interleaved && pair < pairs; ++pair)
        cpu.kernels().rotate(head + 2 * pair, cos + pair, cos + pairs + pair, 1);
    }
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
        if (projected_.columns < shape.projected_width()) {
          float value[kLargestHead];
          std::copy_n(head, shape.head_size, value);
          store_value(row, cache_head, value);
        }
        rotate(row, head, &HeadNorms::key);
        cache_.store_key(kernels_, places_[row], cache_head, head);
      } else {
        store_value(row, cache_head - shape.cache_heads, head);
      }
    }
  }
}

void RotateAndStore::store_value(int row, int index, float* head) const {
  normalize(head, &HeadNorms::value);
  cache_.store_value(kernels_, places_[row], index, head);
}

void RotateAndStore::normalize(float* head, RmsNorm HeadNorms::* norm) const {
  if (norms_) normalize_in_place(kernels_, {head, head + cache_.shape.head_size}, *norms_.*norm);
}

void RotateAndStore::rotate(int row, float* head, RmsNorm HeadNorms::* norm) const {
  normalize(head, norm);
  const int pairs = angles_.columns / 2;
  if (pairs == 0) return;
  const float* cos = angles_.row(row).data();
  kernels_.rotate(head, cos, cos + pairs, pairs);
}

}  // namespace tandem
