#include "ops/importance.h"

#include <algorithm>

#include "ops/kernel_table.h"
#include "ops/stored_values.h"

namespace tandem {

std::vector<float> guess_importance(Host& host, const InputHints& hints) {
  if (!hints.norm) return {};
  const int size = hints.norm->tensor.columns;
  std::vector<float> norm(size);
  read_transposed(hints.norm->tensor, norm);
  for (float& weight : norm) weight += hints.norm->added;
  const int inputs = hints.gate_and_up.empty() ? size : hints.gate_and_up.front().weight.rows;
  std::vector<float> squares(round_up(inputs, kGroup));
  std::vector<float> rows(std::size_t{1} * host.threads() * size);
  const KernelTable& kernels = host.kernels();
  host.pool().for_each(divide_up(inputs, kGroup), [&](int group, int thread) {
    const std::span<float> row = std::span(rows).subspan(std::size_t{1} * thread * size, size);
    for (int input = group * kGroup; input < std::min(inputs, (group + 1) * kGroup); ++input) {
      squares[input] = hints.gate_and_up.empty() ? norm[input] * norm[input] : 1;
      for (const StoredLinear& linear : hints.gate_and_up) {
        read_floats(linear.weight, input, 0, row);
        kernels.scale(row.data(), 1, norm.data(), size, row.data());
        squares[input] *= kernels.sum_squares(row.data(), size);
      }
    }
  });
  for (const StoredLinear& linear : hints.gate_and_up) release(linear.weight);
  if (!all_finite(squares)) squares.clear();
  return squares;
}

}  // namespace tandem
