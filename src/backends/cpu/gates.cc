#include "backends/cpu/gates.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/rows.h"
#include "base/check.h"
#include "ops/kernel_table.h"
#include "ops/softmax.h"

namespace tandem {

// In pieces, so that threads share even one row of logits.
void activate(Cpu& cpu, const HostTensor& x, const Activation& activation) {
  constexpr int kPiece = 4096;
  const KernelTable& kernels = cpu.kernels();
  const int pieces = divide_up(x.columns, kPiece);
  cpu.for_each_row(x.rows * pieces, std::min(x.columns, kPiece), [&](int index) {
    const int first = index % pieces * kPiece;
    const int count = std::min(kPiece, x.columns - first);
    float* values = &x.row(index / pieces)[first];
    if (activation.before != 1) kernels.scale(values, activation.before, nullptr, count, values);
    kernels.activate[static_cast<int>(activation.function)](values, count);
    if (activation.after != 1) kernels.scale(values, activation.after, nullptr, count, values);
  });
}

void softmax_rows(Cpu& cpu, const HostTensor& x) {
  cpu.for_each_row(x.rows, x.columns, [&](int row) {
    const float sum = softmax_weights(cpu.kernels(), x.row(row), 1, x.row(row));
    for (float& value : x.row(row)) value /= sum;
  });
}

void normalize_heads(Cpu& cpu, const HostTensor& x, const HeadNorm& norm) {
  const KernelTable& kernels = cpu.kernels();
  const int size = norm.size;
  TANDEM_ASSERT(x.columns % size == 0);
  cpu.for_each_row(x.rows, x.columns, [&](int row) {
    for (int first = 0; first < x.columns; first += size) {
      const std::span<float> head = x.row(row).subspan(first, size);
      RmsNorm own = norm.norm;
      if (own.weights.size > size) own.weights = {own.weights.data + first, size};
      if (norm.length_limit == 0) {
        normalize_in_place(kernels, head, own);
        continue;
      }
      const float length = std::sqrt(kernels.sum_squares(head.data(), size));
      const float factor = norm.length_limit / (length + own.epsilon);
      kernels.scale(head.data(), factor > 1 ? 1 : factor, nullptr, size, head.data());
    }
  });
}

void multiply_rows(Cpu& cpu, const HostTensor& a, const HostTensor& b, const Store& store) {
  const HostTensor out = on_host(store.out);
  const int run = out.columns / b.columns;
  const int piece = run == 1 ? a.columns : std::min(run, a.columns);
  TANDEM_ASSERT(run * b.columns == out.columns && a.columns % piece == 0 &&
                out.columns % a.columns == 0 && (run == 1 || run % piece == 0));
  cpu.for_each_row(a.rows, out.columns, [&](int row) {
    for (int first = 0; first < out.columns; first += piece) {
      cpu.kernels().multiply_values(&a.row(row)[first % a.columns], &b.row(row)[first / run],
                                    run == 1, store.scale, store.add, piece, &out.row(row)[first]);
    }
  });
}

void dot_heads(Cpu& cpu, const HostTensor& a, const HostTensor& b, float scale,
               const HostTensor& out) {
  const int size = a.columns / out.columns;
  TANDEM_ASSERT(size * out.columns == a.columns && (b.columns == size || b.columns == a.columns));
  cpu.for_each_row(a.rows, a.columns, [&](int row) {
    for (int first = 0; float& result : out.row(row)) {
      result = cpu.kernels().dot(&a.row(row)[first], &b.row(row)[first % b.columns], size) * scale;
      first += size;
    }
  });
}

}  // namespace tandem
