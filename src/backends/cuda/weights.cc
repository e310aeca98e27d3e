#include "backends/cuda/weights.h"

#include <cstring>

#include "backends/cpu/packing.h"
#include "backends/cuda/layout.h"
#include "ops/quantized_group.h"
#include "ops/stored_values.h"

namespace tandem::cuda {
namespace {

// Each moves one output's group, from `column` of a panel to `output` of a strip.

void repack(const F32Weights& from, int column, WeightBlock<WeightFormat::kF32>& to, int output) {
  for (int i = 0; i < kGroup; ++i) to.values[i / 4][output][i % 4] = from.values[i][column];
}

void repack(const Bf16Weights& from, int column, WeightBlock<WeightFormat::kBf16>& to, int output) {
  for (int i = 0; i < kGroup; ++i)
    to.values[i / 8][output][i % 8] = from.values[i / 2][column][i % 2];
}

std::uint32_t two_bytes(const std::uint8_t* first) {
  std::uint16_t bytes = 0;
  std::memcpy(&bytes, first, sizeof(bytes));
  return bytes;
}

// Of elements `first` and the next, as the lower bits of two bytes.
std::uint32_t two_levels(const Int8Weights& from, int column, int first) {
  return two_bytes(&from.values[first / 4][column][first % 4]);
}

std::uint32_t two_levels(const QuantizedGroup& from, int /*column*/, int first) {
  return two_bytes(&from.levels[first]);
}

// A lane's first four levels, or its other four.
std::uint32_t four_levels(const auto& from, int column, int lane, int half) {
  return two_levels(from, column, quad_element(lane, 4 * half)) |
         two_levels(from, column, quad_element(lane, 4 * half + 2)) << 16;
}

// Flipping a level's highest bit makes it signed.
void repack(const Int8Weights& from, int column, WeightBlock<WeightFormat::kInt8>& to, int output) {
  to.scales[output % 8][output / 8] = from.scales[column];
  for (int lane = 0; lane < 4; ++lane) {
    for (int half = 0; half < 2; ++half) {
      to.words[output % 8][lane][2 * half + output / 8] =
          four_levels(from, column, lane, half) ^ 0x80808080;
    }
  }
}

// Adds the lowest `bits` of each of a register's bytes to a plane.
void add_to_plane(std::byte* plane, int bits, int index, std::uint32_t levels) {
  reinterpret_cast<std::uint32_t*>(plane)[index * bits / 8] |=
      (levels & ((1U << bits) - 1) * 0x01010101) << index * bits % 8;
}

void repack(const LevelLayout& layout, const QuantizedGroup& from, std::byte* strip, int group,
            int output) {
  pack_factors(layout, from, {kStripOutputs, factor_slot(output), group}, strip);
  std::byte* block = strip + layout.block_at(group) * kStripOutputs;
  const std::uint32_t sign = layout.codebook == Codebook::kCentred ? 1U << (layout.bits - 1) : 0;
  for (int lane = 0; lane < 4; ++lane) {
    for (int half = 0; half < 2; ++half) {
      const int index = (output % 8 * 4 + lane) * 4 + 2 * half + output / 8;
      const std::uint32_t levels = four_levels(from, 0, lane, half) ^ sign * 0x01010101;
      if (layout.has_table()) {
        const std::uint32_t pairs = levels | levels >> 4;
        block[2 * index] = static_cast<std::byte>(pairs);
        block[2 * index + 1] = static_cast<std::byte>(pairs >> 16);
        continue;
      }
      add_to_plane(block, layout.low_bits(), index, levels);
      if (layout.high_bits() == 0) continue;
      add_to_plane(block + layout.high_plane_at() * kStripOutputs, layout.high_bits(), index,
                   levels >> layout.low_bits());
    }
  }
}

template <typename Weights, WeightFormat kFormat>
void repack_blocks(const std::byte* panel, int groups, std::byte* out) {
  static_assert(sizeof(WeightBlock<kFormat>) == strip_bytes(kFormat, 1));
  const auto* from = reinterpret_cast<const Weights*>(panel);
  auto* strips = reinterpret_cast<WeightBlock<kFormat>*>(out);
  for (int group = 0; group < groups; ++group) {
    for (int column = 0; column < kPanel; ++column) {
      repack(from[group], column, strips[column / kStripOutputs * groups + group],
             column % kStripOutputs);
    }
  }
}

// `out` starts as zeros.
void repack_panel(WeightFormat format, const std::byte* panel, int groups, std::byte* out) {
  using enum WeightFormat;
  if (format == kF32) return repack_blocks<F32Weights, kF32>(panel, groups, out);
  if (format == kBf16) return repack_blocks<Bf16Weights, kBf16>(panel, groups, out);
  if (format == kInt8) return repack_blocks<Int8Weights, kInt8>(panel, groups, out);
  const LevelLayout layout = level_layout(format);
  for (int group = 0; group < groups; ++group) {
    for (int column = 0; column < kPanel; ++column) {
      QuantizedGroup levels;
      unpack_groups(format, {kPanel, column, group}, panel, {&levels, 1});
      repack(layout, levels, out + column / kStripOutputs * strip_bytes(format, groups), group,
             column % kStripOutputs);
    }
  }
}

}  // namespace

Matrix upload_matrix(Cpu& cpu, DeviceArena& arena, const StoredMatrix& stored,
                     WeightFormat format) {
  Arena on_the_way;
  const Matrix packed = cpu.pack(on_the_way, stored, format, Stay::kBriefly);
  const std::span<std::byte> strips = on_the_way.allocate<std::byte>(packed.bytes());
  cpu.pool().for_each(packed.panels(), [&](int panel, int /*thread*/) {
    repack_panel(packed.format_of(panel), panel_of(packed, panel), packed.groups(),
                 &strips[packed.bytes_before(panel)]);
  });

  Matrix matrix = packed;
  matrix.packed = address_of(arena.upload<std::byte>(strips));
  if (packed.bias.value != 0) {
    matrix.bias =
        address_of(arena.upload(std::span(on_host(packed.bias), packed.panels() * kPanel)));
  }
  return matrix;
}

Vector upload_vector(DeviceArena& arena, const StoredVector& stored) {
  std::vector<float> values(std::size_t{1} * stored.tensor.rows * stored.tensor.columns);
  read_transposed(stored.tensor, values);
  for (float& value : values) value += stored.added;
  return {address_of(arena.upload<float>(values)), static_cast<int>(values.size())};
}

}  // namespace tandem::cuda
