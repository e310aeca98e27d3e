#include <cmath>

#include "kernels/compare.h"
#include "quantize/calibrated_rounding.h"
#include "support/draws.h"

namespace tandem {
namespace {

struct Floats {
  std::vector<float> values;
  int rows;

  int columns() const { return static_cast<int>(values.size()) / rows; }
  float at(int row, int column) const { return values[row * columns() + column]; }
};

std::vector<float> rounded(Cpu& cpu, const CalibratedRounding& rounding, const Floats& weights,
                           WeightFormat format) {
  const LevelLayout layout = level_layout(format);
  const int groups = divide_up(weights.columns(), kGroup);
  std::vector<std::byte> bytes(std::size_t{1} * weights.rows * layout.bytes(groups));
  rounding.round(cpu, stored_floats(weights.values, weights.rows, weights.columns()), format,
                 bytes);
  std::vector<float> values;
  for (std::size_t row = 0; row < bytes.size(); row += layout.bytes(groups)) {
    for (int group = 0; group < groups; ++group) {
      std::array<float, kGroup> its;
      dequantize(layout, unpack_group(layout, {1, 0, group}, &bytes[row]), its);
      values.insert(values.end(), its.begin(),
                    its.begin() + std::min(kGroup, weights.columns() - group * kGroup));
    }
  }
  return values;
}

InputMoments moments_of(Cpu& cpu, Floats x, bool pairs) {
  Arena arena;
  const Activations encoded =
      allocate_activations(arena, x.rows, x.columns(), ActivationFormat::kInt8);
  encode(cpu, view(x.values, x.rows), encoded);
  InputMoments moments(x.columns(), pairs);
  moments.add(cpu, encoded);
  moments.finish(cpu);
  return moments;
}

// Each is nearly the one before, and every ninth is five times as strong.
Floats related_inputs(Draws& draw, int rows, int columns) {
  Floats x{draw.normals(rows * columns), rows};
  for (std::size_t i = 1; i < x.values.size(); ++i)
    x.values[i] = 0.9F * x.values[i - 1] + 0.4F * x.values[i];
  for (std::size_t i = 0; i < x.values.size(); ++i) x.values[i] *= i % columns % 9 == 0 ? 5 : 1;
  return x;
}

double output_error(const Floats& weights, const std::vector<float>& rough, const Floats& x) {
  double squares = 0;
  for (int row = 0; row < x.rows; ++row) {
    for (int output = 0; output < weights.rows; ++output) {
      double sum = 0;
      for (int i = 0; i < x.columns(); ++i)
        sum += 1.0 * (weights.at(output, i) - rough[output * x.columns() + i]) * x.at(row, i);
      squares += sum * sum;
    }
  }
  return squares;
}

// Even steps between the least and the largest of 32 normal values, which lie 4.14 apart on
// average, miss the other 30 by a step squared over 12. Fitting must do better. Q6_K has 16 values,
// whose largest size is 2.08 on average, on 32 steps each way.
TEST(Rounding, BeatsAGridThatSpansTheValues) {
  Cpu cpu(supported_isas().back(), 2);
  const Floats weights{Draws(1).normals(70 * 300), 70};
  for (const auto& [format, step] : {std::pair{WeightFormat::kQ4K, 4.14 / 15},
                                     {WeightFormat::kQ5K, 4.14 / 31},
                                     {WeightFormat::kQ6K, 2.08 / 32}}) {
    const std::vector<float> rough = rounded(cpu, {}, weights, format);
    double squares = 0;
    for (std::size_t i = 0; i < rough.size(); ++i)
      squares += std::pow(rough[i] - weights.values[i], 2);
    EXPECT_LT(squares / rough.size(), 0.93 * step * step / 12) << format_name(format);
  }
}

TEST(Rounding, KeepsRowsOfOneValue) {
  Cpu cpu(supported_isas().back(), 1);
  for (const WeightFormat format : {WeightFormat::kQ4K, WeightFormat::kQ5K, WeightFormat::kQ6K}) {
    for (const float value : {0.0F, 0.3F, -0.3F, 2e4F}) {
      for (const float rough : rounded(cpu, {}, {std::vector(64, value), 1}, format))
        ASSERT_NEAR(rough, value, std::abs(value) / 100) << format_name(format);
    }
  }
}

TEST(InputMoments, MatchDoubles) {
  Draws draw(2);
  Cpu cpu(supported_isas().back(), 2);
  const Floats x = related_inputs(draw, 700, 70);
  const InputMoments moments = moments_of(cpu, x, true);
  for (int i = 0; i < x.columns(); ++i) {
    for (int j = 0; j < x.columns(); ++j) {
      double sum = 0;
      for (int row = 0; row < x.rows; ++row) sum += 1.0 * x.at(row, i) * x.at(row, j);
      ASSERT_NEAR(moments.pair(i, j), sum,
                  0.01 * std::sqrt(moments.squares()[i] * moments.squares()[j]));
    }
  }
}

TEST(CalibratedRounding, LowersTheErrorOnOtherInputsAndIsTheSameEverywhere) {
  Draws draw(3);
  constexpr int kInputs = 150;
  const Floats weights{draw.normals(40 * kInputs), 40};
  const Floats seen = related_inputs(draw, 600, kInputs);
  const Floats unseen = related_inputs(draw, 40, kInputs);
  for (const WeightFormat format : {WeightFormat::kQ4K, WeightFormat::kQ6K}) {
    const auto error_with = [&](std::optional<bool> pairs) {
      const std::vector<float> rough = on_every_isa([&](Cpu& cpu) {
        return rounded(
            cpu,
            pairs ? CalibratedRounding(cpu, moments_of(cpu, seen, *pairs)) : CalibratedRounding(),
            weights, format);
      });
      return output_error(weights, rough, unseen);
    };
    const double plain = error_with(std::nullopt);
    EXPECT_LT(error_with(false), 0.9 * plain);
    EXPECT_LT(error_with(true), 0.3 * plain);
  }
}

}  // namespace
}  // namespace tandem
