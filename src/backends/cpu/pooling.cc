#include "backends/cpu/pooling.h"

#include <algorithm>
#include <cmath>

#include "ops/kernel_table.h"

namespace tandem {
namespace {

void keep_largest(const HostTensor& rows, std::span<float> out) {
  std::ranges::copy(rows.row(0), out.begin());
  for (int row = 1; row < rows.rows; ++row) {
    const std::span<const float> values = rows.row(row);
    for (int i = 0; i < rows.columns; ++i) {
      if (values[i] > out[i] || std::isnan(values[i])) out[i] = values[i];
    }
  }
}

void average_rows(const KernelTable& kernels, const HostTensor& rows, int skipped, Pooling pooling,
                  std::span<float> out) {
  std::ranges::fill(out, 0.0F);
  float total = 0;
  for (int row = 0; row < rows.rows; ++row) {
    const auto weight =
        static_cast<float>(pooling == Pooling::kWeightedMean ? skipped + row + 1 : 1);
    kernels.add_scaled(out.data(), rows.row(row).data(), weight, rows.columns);
    total += weight;
  }
  const float divisor = pooling == Pooling::kSumOverRoot ? std::sqrt(total) : total;
  kernels.scale(out.data(), 1 / divisor, nullptr, rows.columns, out.data());
}

}  // namespace

void pool_rows(Cpu& cpu, std::span<const PooledRows> texts, const HostTensor& x, Pooling pooling,
               const HostTensor& out) {
  cpu.pool().for_each(static_cast<int>(texts.size()), [&](int text, int /*thread*/) {
    const auto [first, count, skipped] = texts[text];
    const HostTensor rows = x.slice_rows(first + skipped, count - skipped);
    if (pooling == Pooling::kFirst || pooling == Pooling::kLast) {
      std::ranges::copy(rows.row(pooling == Pooling::kFirst ? 0 : rows.rows - 1),
                        out.row(text).begin());
    } else if (pooling == Pooling::kMax) {
      keep_largest(rows, out.row(text));
    } else {
      average_rows(cpu.kernels(), rows, skipped, pooling, out.row(text));
    }
  });
}

}  // namespace tandem
