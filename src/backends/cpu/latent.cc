#include "backends/cpu/latent.h"

#include <algorithm>

#include "ops/kernel_table.h"

namespace tandem {
namespace {

// Interleaved pairs come out apart. Queries and keys agree on that, so no score changes.
void rotate_into(const KernelTable& kernels, const LatentShape& shape, const float* x,
                 std::span<const float> angles, float* out) {
  const int pairs = shape.rope_size / 2;
  for (int i = 0; i < pairs; ++i) {
    out[i] = x[shape.interleaved ? 2 * i : i];
    out[i + pairs] = x[shape.interleaved ? 2 * i + 1 : i + pairs];
  }
  kernels.rotate(out, angles.data(), angles.data() + pairs, pairs);
}

}  // namespace

void store_latents(Cpu& cpu, const LatentShape& shape, const HostTensor& latents,
                   const RmsNorm& norm, const HostTensor& angles, std::span<const RowPlace> places,
                   const HostCache& cache) {
  const KernelTable& kernels = cpu.kernels();
  cpu.for_each_row(latents.rows, latents.columns, [&](int row) {
    const std::span<float> x = latents.row(row);
    normalize_in_place(kernels, x.first(shape.rank), norm);
    float key[kLargestHead];
    std::ranges::copy(x.subspan(shape.rank), key);
    rotate_into(kernels, shape, key, angles.row(row), x.data() + shape.rank);
    cache.store_value(kernels, places[row], 0, x.data());
  });
}

void split_queries(Cpu& cpu, const LatentShape& shape, const HostTensor& queries,
                   const HostTensor& angles, const Activations& plain, const HostTensor& absorbed) {
  const KernelTable& kernels = cpu.kernels();
  const int size = shape.plain_size + shape.rope_size;
  cpu.for_each_row(queries.rows, queries.columns, [&](int row) {
    for (int head = 0; head < queries.columns / size; ++head) {
      const std::span<const float> query = queries.row(row).subspan(head * size, size);
      encode_row(kernels, query, plain.part(head, shape.plain_size), row);
      if (shape.rope_size == 0) continue;
      rotate_into(kernels, shape, &query[shape.plain_size], angles.row(row),
                  &absorbed.row(row)[head * (shape.rank + shape.rope_size) + shape.rank]);
    }
  });
}

}  // namespace tandem
