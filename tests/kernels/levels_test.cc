// Products with the levels and scales of quantized files.

#include <cmath>
#include <numeric>

#include "backends/cpu/linear.h"
#include "backends/cpu/strip.h"
#include "base/error.h"
#include "kernels/compare.h"
#include "ops/kernel_table.h"
#include "ops/level_tensor.h"
#include "ops/stored_values.h"
#include "support/draws.h"

namespace tandem {
namespace {

std::vector<WeightFormat> quantized_formats() {
  std::vector<WeightFormat> formats;
  for (int index = static_cast<int>(WeightFormat::kInt8); index < kPackedFormats; ++index)
    formats.push_back(static_cast<WeightFormat>(index));
  return formats;
}

Activations quantized_rows(Cpu& cpu, Arena& arena, std::vector<float> x, int rows) {
  const HostTensor tensor = view(x, rows);
  const Activations out =
      allocate_activations(arena, rows, tensor.columns, ActivationFormat::kInt8);
  encode(cpu, tensor, out);
  return out;
}

// Expects the product to differ from that of the weights' and inputs' values in doubles by no more
// than floats round.
void expect_product(std::span<const StoredLinear> parts, const std::vector<float>& x, int rows) {
  const int inputs = parts.front().weight.columns;
  const int outputs = StoredMatrix{parts}.shape(WeightFormat::kAsStored).outputs;
  const std::vector<float> actual = on_every_isa([&](Cpu& cpu) {
    Arena arena;
    const Matrix matrix = pack_matrix(cpu, arena, {parts}, WeightFormat::kAsStored);
    std::vector<float> out(std::size_t{1} * rows * outputs, NAN);
    linear(cpu, {quantized_rows(cpu, arena, x, rows), &matrix, view(out, rows)});
    return out;
  });
  Cpu scalar(Isa::kScalar, 1);
  Arena arena;
  const Activations encoded = quantized_rows(scalar, arena, x, rows);
  std::vector<float> weights(inputs);
  int output = 0;
  for (const StoredLinear& part : parts) {
    for (int own = 0; own < part.weight.rows; ++own, ++output) {
      read_floats(part.weight, own, 0, weights);
      for (int row = 0; row < rows; ++row) {
        const auto* groups = reinterpret_cast<const Int8Inputs*>(on_host(encoded.group(row, 0)));
        double sum = 0;
        double size = 0;
        for (int i = 0; i < inputs; ++i) {
          const Int8Inputs& group = groups[i / kGroup];
          const double term = 1.0 * weights[i] * group.values[i % kGroup] * group.scale;
          sum += term;
          size += std::abs(term);
        }
        ASSERT_NEAR(actual[row * outputs + output], sum, 2e-6 * size);
      }
    }
  }
}

TEST(Levels, EveryFormatMatchesDoubles) {
  Draws draw(1);
  std::minstd_rand random(1);
  for (const WeightFormat format : quantized_formats()) {
    SCOPED_TRACE(format_name(format));
    for (const int rows : {1, 2, 3, 4, 5, 6}) {
      const int inputs = draw.between(64, rows <= 2 ? 600 : 300);
      const LevelTensor tensor = draw_levels(format, draw.between(17, 40), inputs, random);
      const StoredLinear part{tensor.stored()};
      expect_product({&part, 1}, draw.normals(rows * inputs), rows);
    }
  }
}

TEST(Levels, TallTilesMatchDoublesAcrossSlices) {
  Draws draw(7);
  std::minstd_rand random(7);
  for (const WeightFormat format : quantized_formats()) {
    SCOPED_TRACE(format_name(format));
    const int rows = draw.between(kFewestTallRows, kFewestTallRows + 5);
    const int inputs = draw.between(1025, 1300);
    const LevelTensor tensor = draw_levels(format, draw.between(33, 40), inputs, random);
    const StoredLinear part{tensor.stored()};
    expect_product({&part, 1}, draw.normals(rows * inputs), rows);
  }
}

// Matrix units take rows in blocks, which overlap at the end, and work on several groups at once.
TEST(Levels, TallTilesAddEachRowOnceAtAnyHeightAndDepth) {
  Draws draw(8);
  std::minstd_rand random(8);
  using enum WeightFormat;
  for (const WeightFormat format : {kQ8_0, kQ4K, kQ6K, kQ2K}) {
    SCOPED_TRACE(format_name(format));
    for (const auto& [rows, groups] : {std::pair{32, 3}, {47, 2}, {33, 17}, {kMostTallRows, 1}}) {
      const int outputs = draw.between(1, kPanel);
      const LevelTensor tensor = draw_levels(format, outputs, groups * kGroup, random);
      const StoredLinear part{tensor.stored()};
      const std::vector<float> x = draw.normals(rows * groups * kGroup);
      const std::vector<float> before = draw.normals(rows * outputs);
      on_every_isa([&](Cpu& cpu) {
        Arena arena;
        const Matrix matrix = pack_matrix(cpu, arena, {{&part, 1}}, kAsStored);
        const Activations inputs = quantized_rows(cpu, arena, x, rows);
        std::vector<float> out = before;
        Strip strip(cpu.kernels(), inputs, matrix, 0, 1, 0, rows);
        strip.for_each_tile([&](int row, int count) {
          strip.multiply(row, 0, view(out, rows).slice_rows(row, count), true, 0.3F);
        });
        return out;
      });
    }
  }
}

TEST(Levels, NoSumOverflowsSixteenBits) {
  std::minstd_rand random(2);
  for (const WeightFormat format : quantized_formats()) {
    SCOPED_TRACE(format_name(format));
    const int levels = 1 << level_layout(format).bits;
    LevelTensor tensor = draw_levels(format, 16, kGroup, random);
    for (int row = 0; row < 16; ++row)
      std::ranges::fill(tensor.row(row).front().levels, std::max(0, levels - 1 - row));
    const StoredLinear part{tensor.stored()};
    for (const float input : {1.0F, -1.0F})
      expect_product({&part, 1}, std::vector(kGroup, input), 1);
  }
}

TEST(Levels, StackedLinearsKeepTheirOwnFormats) {
  std::minstd_rand random(3);
  const LevelTensor queries = draw_levels(WeightFormat::kQ4K, 96, 512, random);
  const LevelTensor keys = draw_levels(WeightFormat::kIq4Xs, 32, 512, random);
  const LevelTensor values = draw_levels(WeightFormat::kQ6K, 40, 512, random);
  const StoredLinear parts[] = {{queries.stored()}, {keys.stored()}, {values.stored()}};
  expect_product(parts, Draws(3).normals(7 * 512), 7);
}

TEST(Levels, FormatsThatMeetWithinAPanelBecomeInt8) {
  std::minstd_rand random(4);
  const LevelTensor first = draw_levels(WeightFormat::kQ4K, 40, 256, random);
  const LevelTensor second = draw_levels(WeightFormat::kQ6K, 40, 256, random);
  const StoredLinear parts[] = {{first.stored()}, {second.stored()}};
  EXPECT_FALSE(StoredMatrix{parts}.keeps_levels(WeightFormat::kAsStored));
  EXPECT_EQ(StoredMatrix{parts}.shape(WeightFormat::kAsStored).format_of(2), WeightFormat::kInt8);
}

TEST(Levels, AScaleThatIsNotFiniteIsRefused) {
  std::minstd_rand random(5);
  LevelTensor tensor = draw_levels(WeightFormat::kQ4_0, 3, 64, random);
  tensor.row(2)[1].scales[0] = INFINITY;
  const StoredLinear part{tensor.stored()};
  Cpu cpu(Isa::kScalar, 1);
  Arena arena;
  EXPECT_THROW(pack_matrix(cpu, arena, {{&part, 1}}, WeightFormat::kAsStored), Error);
}

TEST(Levels, ReorderedInputsStayWithinHalfAStep) {
  constexpr int kColumns = 1100;
  const std::vector<float> x = Draws(6).normals(kColumns);
  std::vector<float> order(kColumns);
  for (int i = 0; i < kColumns; ++i) order[i] = static_cast<float>(i * 37 % kColumns);
  const std::vector<float> actual = on_every_isa([&](Cpu& cpu) {
    Arena arena;
    const Activations out = allocate_activations(arena, 1, kColumns, ActivationFormat::kInt8);
    reorder(cpu, quantized_rows(cpu, arena, x, 1), as_vector(order), out);
    const auto* groups = reinterpret_cast<const Int8Inputs*>(on_host(out.data));
    std::vector<float> values(kColumns);
    for (int i = 0; i < kColumns; ++i) {
      const Int8Inputs& group = groups[i / kGroup];
      values[i] = static_cast<float>(group.values[i % kGroup]) * group.scale;
    }
    return values;
  });
  for (int i = 0; i < kColumns; ++i) EXPECT_NEAR(actual[i], x[i * 37 % kColumns], 0.04);
}

}  // namespace
}  // namespace tandem
