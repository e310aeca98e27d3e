#include "backends/cpu/linear.h"

#include <cmath>

#include "kernels/compare.h"
#include "support/draws.h"
#include "support/tiny_models.h"

namespace tandem {
namespace {

StoredTensor stored(const std::vector<float>& values, int rows) {
  return {StoredType::kF32, rows, static_cast<int>(values.size()) / rows,
          reinterpret_cast<const std::byte*>(values.data())};
}

struct Layer {
  std::vector<float> weights;
  std::vector<float> bias;

  int outputs() const { return static_cast<int>(bias.size()); }
  StoredLinear linear() const { return {stored(weights, outputs()), stored(bias, 1)}; }

  std::vector<double> reference(const std::vector<float>& x) const {
    const std::size_t inputs = weights.size() / bias.size();
    std::vector<double> out;
    for (std::size_t row = 0; row < x.size(); row += inputs) {
      for (std::size_t o = 0; o < bias.size(); ++o) {
        double& sum = out.emplace_back(bias[o]);
        for (std::size_t i = 0; i < inputs; ++i) sum += 1.0 * weights[o * inputs + i] * x[row + i];
      }
    }
    return out;
  }
};

Layer random_layer(Draws& draw, int outputs, int inputs) {
  return {draw.normals(outputs * inputs, 1 / std::sqrt(static_cast<float>(inputs))),
          draw.normals(outputs, 0.3F)};
}

Activations encoded(Cpu& cpu, Arena& arena, std::vector<float> x, int rows, WeightFormat format) {
  const HostTensor tensor = view(x, rows);
  const Activations activations =
      allocate_activations(arena, rows, tensor.columns, activations_for(format));
  cpu.for_each_row(rows, 1,
                   [&](int row) { encode_row(cpu.kernels(), tensor.row(row), activations, row); });
  return activations;
}

std::vector<float> apply(Cpu& cpu, const Layer& layer, const std::vector<float>& x, int rows,
                         WeightFormat format) {
  Arena arena;
  const StoredLinear parts[] = {layer.linear()};
  std::vector<float> out(rows * layer.bias.size(), NAN);
  const Matrix matrix = pack_matrix(cpu, arena, {parts}, format);
  linear(cpu, {encoded(cpu, arena, x, rows, format), &matrix, view(out, rows)});
  return out;
}

double relative_error(const std::vector<float>& actual, const std::vector<double>& expected) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error / size);
}

// About 1.5 times the rounding noise of each format, for normally distributed values.
double tolerance(WeightFormat format) {
  constexpr double kTolerances[] = {5e-7, 3.5e-3, 1.2e-2, 0.12};
  return kTolerances[static_cast<int>(format)];
}

TEST(Linear, MatchesDoublesOnAnyShapeAndGivesARowTheSameBitsInAnyBatch) {
  Draws draw(1);
  for (const WeightFormat format : kWeightFormats) {
    for (const int rows : {1, 2, 3, 4, 5, 6, 7, 8, 13, 61}) {
      const int inputs = draw.between(1, 150);
      const Layer layer = random_layer(draw, draw.between(33, 100), inputs);
      const std::vector<float> x = draw.normals(rows * inputs);
      const auto out = on_every_isa([&](Cpu& cpu) { return apply(cpu, layer, x, rows, format); });
      EXPECT_LT(relative_error(out, layer.reference(x)), tolerance(format));

      Cpu cpu(supported_isas().back(), 1);
      EXPECT_EQ(bits(apply(cpu, layer, {x.end() - inputs, x.end()}, 1, format)),
                bits(std::span(out).last(layer.outputs())));
    }
  }
}

TEST(Linear, ExtremeValuesDoNotSaturate) {
  for (const WeightFormat format : {WeightFormat::kInt8, WeightFormat::kInt4}) {
    for (const float weight : {127.F, -127.F}) {
      for (const float input : {127.F, -127.F}) {
        const Layer layer{std::vector<float>(64, weight), {0}};
        const std::vector<float> x(64, input);
        EXPECT_EQ(on_every_isa([&](Cpu& cpu) { return apply(cpu, layer, x, 1, format); })[0],
                  64 * weight * input);
      }
    }
  }
}

// Pairs on the edge of their range, whose halves both lie next to a tie, against the byte 255.
TEST(Linear, NoPairOfActivationsOverflowsSixteenBits) {
  Draws draw(4);
  constexpr int kRows = 2000;
  std::vector<float> x;
  for (int row = 0; row < kRows; ++row) {
    const float scale = draw.normals(1)[0];
    for (int pair = 0; pair < kGroup / 2; ++pair) {
      const float first = static_cast<float>(draw.between(0, 127)) + 0.5F;
      x.insert(x.end(), {first * scale, (128 - first) * scale});
    }
  }
  const Layer layer{std::vector<float>(kGroup, 127), {0}};
  const auto out =
      on_every_isa([&](Cpu& cpu) { return apply(cpu, layer, x, kRows, WeightFormat::kInt8); });
  EXPECT_LT(relative_error(out, layer.reference(x)), tolerance(WeightFormat::kInt8));
}

TEST(Linear, ZerosDenormalsAndOutliersGiveTheSameBitsEverywhere) {
  Draws draw(2);
  const auto scatter = [&](std::vector<float>& values) {
    for (std::size_t group = 0; group < values.size(); group += kGroup) {
      const float scale = draw.one_of({0.F, 1e-41F, 1e-38F, 1e-30F, 1e-19F, 1e-8F, 1e12F});
      for (int i = 0; i < kGroup; ++i) values[group + i] *= scale;
    }
  };
  for (const WeightFormat format : kWeightFormats) {
    Layer layer{draw.normals(100 * 64), std::vector<float>(100)};
    std::vector<float> x = draw.normals(50 * 64);
    scatter(layer.weights);
    scatter(x);
    for (const float y : on_every_isa([&](Cpu& cpu) { return apply(cpu, layer, x, 50, format); })) {
      ASSERT_TRUE(std::isfinite(y));
    }
  }
}

TEST(Linear, GatedMlpAddsToTheResidualByAFactor) {
  Draws draw(3);
  constexpr int kRows = 29;
  constexpr int kHidden = 45;
  constexpr int kInner = 75;
  constexpr float kFactor = 1.3F;
  const Layer gate = random_layer(draw, kInner, kHidden);
  const Layer up = random_layer(draw, kInner, kHidden);
  const Layer down = random_layer(draw, kHidden, kInner);
  const std::vector<float> x = draw.normals(kRows * kHidden);

  std::vector<float> inner;
  const std::vector<double> ups = up.reference(x);
  for (const double g : gate.reference(x))
    inner.push_back(g / (1 + std::exp(-g)) * ups[inner.size()]);
  std::vector<double> expected = down.reference(inner);
  for (std::size_t i = 0; i < x.size(); ++i) expected[i] = x[i] + kFactor * expected[i];

  for (const WeightFormat format : kWeightFormats) {
    const auto out = on_every_isa([&](Cpu& cpu) {
      Arena arena;
      const StoredLinear parts[] = {down.linear()};
      const Activations activated =
          allocate_activations(arena, kRows, kInner, activations_for(format));
      std::vector<float> hidden = x;
      const StoredLinear pair[] = {gate.linear(), up.linear()};
      const Matrix gate_up = pack_matrix(cpu, arena, {pair, StoredMatrix::kGated}, format);
      const Matrix output = pack_matrix(cpu, arena, {parts}, format);
      gated_linear(cpu, {encoded(cpu, arena, x, kRows, format), &gate_up, activated});
      linear(cpu, {activated, &output, view(hidden, kRows), true, kFactor});
      return hidden;
    });
    EXPECT_LT(relative_error(out, expected), tolerance(format));
  }
}

}  // namespace
}  // namespace tandem
