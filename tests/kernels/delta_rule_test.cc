#include "backends/cpu/delta_rule.h"

#include <cmath>
#include <numeric>

#include "kernels/compare.h"
#include "support/draws.h"

namespace tandem {
namespace {

struct Recurrence {
  DeltaShape shape;
  int rows;
  std::vector<float> channels, gates, filters, log_rates, step_biases, filter_biases, skips;
};

// In steps of `chunk` rows, on a state that starts as NaN.
std::vector<float> recur(Cpu& cpu, Recurrence problem, int chunk) {
  std::vector<float> state(problem.shape.state_floats(), NAN);
  const DeltaLayer layer{problem.shape,
                         {address_of(state.data()), 0},
                         as_vector(problem.filters),
                         as_vector(problem.log_rates),
                         as_vector(problem.step_biases),
                         as_vector(problem.filter_biases),
                         as_vector(problem.skips)};
  const std::vector<StateId> snapshots(chunk, kNoState);
  for (int first = 0; first < problem.rows; first += chunk) {
    const StateRun run{0, std::min(chunk, problem.rows - first), first == 0 ? kNoState : 0, 0};
    run_delta_rule(cpu, layer, {{&run, 1}, snapshots},
                   view(problem.channels, problem.rows).slice_rows(first, run.rows),
                   view(problem.gates, problem.rows).slice_rows(first, run.rows));
  }
  return problem.channels;
}

std::vector<double> convolved(const Recurrence& problem, int row, int first, int size, bool unit) {
  const int channels = problem.shape.channels();
  std::vector<double> x(size);
  for (int i = 0; i < size; ++i) {
    for (int back = 0; back < problem.shape.kernel_size && back <= row; ++back) {
      x[i] += 1.0 * problem.channels[(row - back) * channels + first + i] *
              problem.filters[(problem.shape.kernel_size - 1 - back) * channels + first + i];
    }
    if (!problem.filter_biases.empty()) x[i] += problem.filter_biases[first + i];
    x[i] /= 1 + std::exp(-x[i]);
  }
  const double length = std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 1e-6));
  for (double& value : x) value /= unit ? length : 1;
  return x;
}

void expect_head(const Recurrence& problem, int head, const std::vector<float>& actual) {
  const auto& [key_heads, value_heads, key_size, value_size, kernel_size, rule] = problem.shape;
  const int key_column = head / (value_heads / key_heads) * key_size;
  const int value_column = 2 * key_heads * key_size + head * value_size;
  std::vector state(value_size, std::vector<double>(key_size));
  for (int row = 0; row < problem.rows; ++row) {
    const auto q = convolved(problem, row, key_column, key_size, true);
    const auto k = convolved(problem, row, key_heads * key_size + key_column, key_size, true);
    const auto v = convolved(problem, row, value_column, value_size, false);
    const float* gates = &problem.gates[row * 2 * value_heads + head];
    const double step = std::log1p(std::exp(1.0 * gates[value_heads] + problem.step_biases[head]));
    for (int c = 0; c < value_size; ++c) {
      for (double& value : state[c]) value *= std::exp(-std::exp(problem.log_rates[head]) * step);
      const double error = v[c] - std::inner_product(k.begin(), k.end(), state[c].begin(), 0.0);
      for (int i = 0; i < key_size; ++i) state[c][i] += k[i] * error / (1 + std::exp(-gates[0]));
      ASSERT_NEAR(
          actual[row * problem.shape.channels() + value_column + c],
          std::inner_product(q.begin(), q.end(), state[c].begin(), 0.0) / std::sqrt(key_size),
          1e-5);
    }
  }
}

TEST(DeltaRule, MatchesDoublesInAnyChunks) {
  Draws draw(1);
  for (int trial = 0; trial < 20; ++trial) {
    SCOPED_TRACE(trial);
    const int key_heads = draw.between(1, 2);
    const DeltaShape shape{key_heads, key_heads * draw.between(1, 3), draw.one_of({3, 16, 40}),
                           draw.one_of({1, 9, 32, 70}), draw.one_of({1, 2, 4})};
    const int rows = draw.between(1, 20);
    const Recurrence problem{shape,
                             rows,
                             draw.normals(rows * shape.channels()),
                             draw.normals(rows * 2 * shape.value_heads, 3),
                             draw.normals(shape.kernel_size * shape.channels()),
                             draw.normals(shape.value_heads, 2),
                             draw.normals(shape.value_heads)};
    const auto out = on_every_isa([&](Cpu& cpu) { return recur(cpu, problem, rows); });
    for (int head = 0; head < shape.value_heads; ++head) expect_head(problem, head, out);
    Cpu cpu(supported_isas().back(), 2);
    EXPECT_EQ(bits(recur(cpu, problem, draw.between(1, 3))), bits(out));
  }
}

// As a sum over the earlier rows, with no state.
void expect_mamba_head(const Recurrence& problem, int head, const std::vector<float>& actual) {
  const auto& [groups, heads, state_size, size, kernel_size, rule] = problem.shape;
  const int b_column = heads * size + head / (heads / groups) * state_size;
  for (int row = 0; row < problem.rows; ++row) {
    const auto c = convolved(problem, row, b_column + groups * state_size, state_size, false);
    std::vector<double> y = convolved(problem, row, head * size, size, false);
    for (double& value : y) value *= problem.skips[head];
    double kept = 1;
    for (int earlier = row; earlier >= 0; --earlier) {
      const double step = std::log1p(
          std::exp(1.0 * problem.gates[earlier * 2 * heads + head] + problem.step_biases[head]));
      const auto b = convolved(problem, earlier, b_column, state_size, false);
      const auto x = convolved(problem, earlier, head * size, size, false);
      const double weight = kept * step * std::inner_product(b.begin(), b.end(), c.begin(), 0.0);
      for (int i = 0; i < size; ++i) y[i] += weight * x[i];
      kept *= std::exp(-std::exp(problem.log_rates[head]) * step);
    }
    for (int i = 0; i < size; ++i) {
      ASSERT_NEAR(actual[row * problem.shape.channels() + head * size + i], y[i],
                  2e-5 * std::max(1.0, std::abs(y[i])));
    }
  }
}

TEST(Mamba, MatchesDoublesInAnyChunks) {
  Draws draw(1);
  for (int trial = 0; trial < 10; ++trial) {
    SCOPED_TRACE(trial);
    const int groups = draw.between(1, 2);
    const DeltaShape shape{groups,
                           groups * draw.between(1, 3),
                           draw.one_of({3, 16, 40}),
                           draw.one_of({1, 9, 32, 70}),
                           draw.one_of({1, 4}),
                           RecurrentRule::kMamba};
    const int rows = draw.between(1, 12);
    const Recurrence problem{shape,
                             rows,
                             draw.normals(rows * shape.channels()),
                             draw.normals(rows * 2 * shape.value_heads),
                             draw.normals(shape.kernel_size * shape.channels(), 0.5F),
                             draw.normals(shape.value_heads, 2),
                             draw.normals(shape.value_heads),
                             draw.normals(shape.channels(), 0.5F),
                             draw.normals(shape.value_heads)};
    const auto out = on_every_isa([&](Cpu& cpu) { return recur(cpu, problem, rows); });
    for (int head = 0; head < shape.value_heads; ++head) expect_mamba_head(problem, head, out);
    Cpu cpu(supported_isas().back(), 2);
    EXPECT_EQ(bits(recur(cpu, problem, draw.between(1, 3))), bits(out));
  }
}

}  // namespace
}  // namespace tandem
