#include <cmath>

#include "kernels/compare.h"
#include "ops/kernel_table.h"
#include "ops/portable_math.h"
#include "ops/scalar/float_bits.h"
#include "ops/softmax.h"
#include "ops/stored_values.h"
#include "support/draws.h"

namespace tandem {
namespace {

TEST(PortableMath, AgreesWithTheCLibrary) {
  for (int i = -2000; i <= 2000; ++i) {
    const double x = i * 0.01237;
    EXPECT_NEAR(portable_exp(x) / std::exp(x), 1, 1e-14);
    EXPECT_NEAR(portable_log(std::exp(x)), x, 1e-14);
    for (const double angle : {x, x * 1e5}) {
      EXPECT_NEAR(portable_cos_sin(angle).cos, std::cos(angle), 1e-14);
      EXPECT_NEAR(portable_cos_sin(angle).sin, std::sin(angle), 1e-14);
    }
    EXPECT_NEAR(exp_f32(i * 0.0434F) / std::exp(double{i * 0.0434F}), 1, 3e-7);
  }
  EXPECT_EQ(exp_f32(0), 1);
  EXPECT_EQ(exp_f32(-kInfinity), 0);
}

TEST(Half, EveryValueRoundTripsAndTiesGoToEven) {
  std::vector<float> values;
  std::vector<float> expected;
  for (std::uint16_t half = 0; half < 0x7bff; ++half) {
    const int exponent = half >> 10;
    const float value =
        std::ldexp(exponent == 0 ? half * 2.F : 1024.F + half % 1024, exponent - 25);
    ASSERT_EQ(from_f16(half), value);
    values.insert(values.end(), {-value, (value + from_f16(half + 1)) / 2});
    expected.insert(expected.end(), {-value, from_f16(half + half % 2)});
  }
  values.insert(values.begin(), {1e9F, -kInfinity});
  expected.insert(expected.begin(), {65504, -65504});

  const auto rounded = on_every_isa([&](Cpu& cpu) {
    std::vector<std::uint16_t> halves(values.size());
    cpu.kernels().to_f16(values.data(), static_cast<int>(values.size()), halves.data());
    std::vector<float> widened(halves.size());
    std::ranges::transform(halves, widened.begin(), from_f16);
    return widened;
  });
  EXPECT_EQ(bits(rounded), bits(expected));
}

TEST(Fp8, FollowsTheFormatsTable) {
  const std::uint8_t bytes[] = {0x00, 0x01, 0x07, 0x08, 0x38, 0xc4, 0x7e, 0x7f};
  std::vector<float> values(8);
  read_floats({StoredType::kF8, 1, 8, std::as_bytes(std::span(bytes)).data()}, 0, 0, values);
  EXPECT_TRUE(std::isnan(values.back()));
  values.pop_back();
  EXPECT_EQ(values, (std::vector<float>{0, 0x1p-9, 0x7p-9, 0x1p-6, 1, -3, 448}));
}

TEST(Rows, NormAndSoftmaxMatchDoublesAtAnyLength) {
  Draws draw(1);
  for (const int size : {1, 7, 8, 9, 16, 31, 100, 1025, 2500}) {
    std::vector<float> x = draw.normals(size, 3);
    const std::vector<float> weights = draw.normals(size);
    double squares = 0;
    double exponentials = 0;
    for (const double value : x) {
      squares += value * value;
      exponentials += std::exp(value);
    }

    const auto normalized = on_every_isa([&](Cpu& cpu) {
      Arena arena;
      const Activations out = allocate_activations(arena, 1, size, ActivationFormat::kF32);
      normalize(cpu, view(x, 1), {as_vector(weights), 0.5F}, out);
      return floats_of(out);
    });
    for (int i = 0; i < size; ++i) {
      ASSERT_NEAR(normalized[i], x[i] / std::sqrt(squares / size + 0.5) * weights[i], 1e-5);
    }

    const auto softmax = on_every_isa([&](Cpu& cpu) {
      std::vector<float> out(size);
      const auto normalizer = static_cast<float>(log_normalizer(cpu.kernels(), x, out));
      out.push_back(normalizer);
      return out;
    });
    EXPECT_NEAR(softmax.back(), std::log(exponentials), 1e-5);
  }
}

TEST(Rows, ArgmaxTiesGoToTheLowerIndex) {
  for (const Isa isa : supported_isas()) {
    const Cpu cpu(isa, 1);
    std::vector<float> x(37, -5);
    for (int index = 36; index >= 0; --index) {
      x[index] = -1;
      EXPECT_EQ(argmax(cpu.kernels(), x), index);
    }
  }
}

}  // namespace
}  // namespace tandem
