// LayerNorm, the nonlinearities and pooling, against doubles.

#include <cmath>
#include <numbers>

#include "backends/cpu/gates.h"
#include "backends/cpu/pooling.h"
#include "kernels/compare.h"
#include "ops/kernel_table.h"

namespace tandem {
namespace {

double exactly(Nonlinearity function, double x) {
  if (function == Nonlinearity::kSilu) return x / (1 + std::exp(-x));
  if (function == Nonlinearity::kSigmoid) return 1 / (1 + std::exp(-x));
  if (function == Nonlinearity::kSignedRoot)
    return x == 0 ? 0 : std::copysign(std::sqrt(std::max(std::abs(x), 1e-6)), x);
  if (function == Nonlinearity::kTanh) return std::tanh(x);
  if (function == Nonlinearity::kGelu) return x * std::erfc(-x / std::numbers::sqrt2) / 2;
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

TEST(EncoderRows, Nonlinearities) {
  std::vector<float> inputs = {0.0F, -0.0F, 1e-30F, -1e-30F, 100, -100, 1e20F, -1e20F};
  for (int i = -1200; i < 1203; ++i) inputs.push_back(static_cast<float>(i) / 97);
  for (const auto function :
       {Nonlinearity::kGelu, Nonlinearity::kGeluTanh, Nonlinearity::kTanh, Nonlinearity::kSilu,
        Nonlinearity::kSigmoid, Nonlinearity::kSignedRoot}) {
    const std::vector<float> outputs = on_every_isa([&](Cpu& cpu) {
      std::vector<float> x = inputs;
      activate(cpu, view(x, 1), {function});
      return x;
    });
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      ASSERT_NEAR(outputs[i], exactly(function, inputs[i]),
                  4e-7 * std::max(1.0F, std::abs(inputs[i])))
          << static_cast<int>(function) << " of " << inputs[i];
    }
  }
}

TEST(EncoderRows, LayerNormSurvivesALargeMean) {
  for (const int size : {2, 7, 16, 40, 1025}) {
    std::vector<float> inputs;
    std::vector<float> weights;
    std::vector<float> bias;
    double mean = 0;
    for (int i = 0; i < size; ++i) {
      inputs.push_back(100 + std::sin(static_cast<float>(i * i)));
      weights.push_back(std::cos(static_cast<float>(i)));
      bias.push_back(static_cast<float>(i % 5));
      mean += static_cast<double>(inputs.back()) / size;
    }
    double variance = 0;
    for (const double value : inputs) variance += (value - mean) * (value - mean) / size;
    const std::vector<float> outputs = on_every_isa([&](Cpu& cpu) {
      std::vector<float> x = inputs;
      layer_norm(cpu, view(x, 1), {as_vector(weights), as_vector(bias), 0.01F}, view(x, 1));
      return x;
    });
    for (int i = 0; i < size; ++i)
      ASSERT_NEAR(outputs[i],
                  (inputs[i] - mean) / std::sqrt(variance + 0.01) * weights[i] + bias[i], 1e-4);
  }
}

TEST(EncoderRows, HadamardIsSylvestersMatrix) {
  std::vector<float> inputs(3 * kGroup);
  for (int i = 0; float& value : inputs) value = std::sin(static_cast<float>(++i));
  const std::vector<float> outputs = on_every_isa([&](Cpu& cpu) {
    std::vector<float> x = inputs;
    cpu.kernels().hadamard(x.data(), 3);
    return x;
  });
  for (unsigned i = 0; i < inputs.size(); ++i) {
    double sum = 0;
    for (unsigned j = 0; j < kGroup; ++j)
      sum += (std::popcount(i & j) % 2 == 0 ? 1.0 : -1.0) * inputs[i / kGroup * kGroup + j];
    ASSERT_NEAR(outputs[i], sum, 1e-5);
  }
}

TEST(EncoderRows, PoolingLeavesOutAPrompt) {
  std::vector<float> column = {9, 50, 2, 8, -1, 70};
  const PooledRows text{.first = 1, .count = 4, .skipped = 1};
  const std::pair<Pooling, double> cases[] = {{Pooling::kFirst, 2},
                                              {Pooling::kLast, -1},
                                              {Pooling::kMax, 8},
                                              {Pooling::kMean, 3},
                                              {Pooling::kSumOverRoot, 9 / std::numbers::sqrt3},
                                              {Pooling::kWeightedMean, (2 * 2 + 3 * 8 - 4) / 9.0}};
  for (const auto& each : cases) {
    const std::vector<float> pooled = on_every_isa([&](Cpu& cpu) {
      std::vector<float> out(1);
      pool_rows(cpu, {&text, 1}, view(column, 6), each.first, view(out, 1));
      return out;
    });
    EXPECT_NEAR(pooled[0], each.second, 1e-6);
  }
}

}  // namespace
}  // namespace tandem
