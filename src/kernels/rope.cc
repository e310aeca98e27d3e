#include "kernels/rope.h"

#include "kernels/isa/table.h"

namespace tandem {

void gather_angles(Cpu& cpu, std::span<const RopeTable> tables, std::span<const int> table_of,
                   std::span<const RowPlace> places, const Tensor& angles) {
  constexpr int kValuesWorthOfWork = 16;
  cpu.for_each_row(angles.rows, angles.columns * kValuesWorthOfWork, [&](int row) {
    tables[table_of[row]].write_angles(places[row].position, angles.row(row));
  });
}

void rotate_and_store(Cpu& cpu, const Tensor& projected, const std::optional<HeadNorms>& norms,
                      const Tensor& angles, std::span<const RowPlace> places,
                      const PagedCache& cache) {
  const KernelTable& kernels = cpu.kernels();
  const HeadShape& shape = cache.shape;
  const int pairs = angles.columns / 2;
  cpu.for_each_row(projected.rows, projected.columns, [&](int row) {
    const float* cos = angles.row(row).data();
    const auto rotate = [&](int column, RmsNorm HeadNorms::* norm) {
      const std::span<float> x = projected.row(row).subspan(column, shape.head_size);
      if (norms) normalize_in_place(kernels, x, *norms.*norm);
      kernels.rotate(x.data(), cos, cos + pairs, pairs);
      return x.data();
    };
    for (int head = 0; head < shape.query_heads; ++head) {
      rotate(head * shape.query_stride(), &HeadNorms::query);
    }
    for (int head = 0; head < shape.cache_heads; ++head) {
      const float* key = rotate(shape.query_width() + head * shape.head_size, &HeadNorms::key);
      cache.store(kernels, places[row], head, key, key + shape.cache_width());
    }
  });
}

}  // namespace tandem
