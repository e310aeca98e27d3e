#include "backends/cuda/weights.h"

#include <cstring>

#include "backends/cpu/packing.h"
#include "backends/cuda/layout.h"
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

std::uint32_t two_levels(const Int4Weights& from, int column, int first) {
  return two_bytes(&from.values[first / 8][column][first % 4]) >> (first & 4) & 0x0f0f;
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

void repack(const Int4Weights& from, int column, WeightBlock<WeightFormat::kInt4>& to, int output) {
  to.scales[output % 8][output / 8] = from.scales[column];
  for (int lane = 0; lane < 4; ++lane) {
    to.words[output % 8][lane][output / 8] =
        (four_levels(from, column, lane, 0) | four_levels(from, column, lane, 1) << 4) ^ 0x88888888;
  }
}

template <typename Weights, WeightFormat kFormat>
void repack_panel(const std::byte* panel, int groups, std::byte* out) {
  static_assert(sizeof(WeightBlock<kFormat>) == strip_block_bytes(kFormat));
  const auto* from = reinterpret_cast<const Weights*>(panel);
  auto* strips = reinterpret_cast<WeightBlock<kFormat>*>(out);
  for (int group = 0; group < groups; ++group) {
    for (int column = 0; column < kPanel; ++column) {
      repack(from[group], column, strips[column / kStripOutputs * groups + group],
             column % kStripOutputs);
    }
  }
}

}  // namespace

Matrix upload_matrix(Cpu& cpu, DeviceArena& arena, const StoredMatrix& stored,
                     WeightFormat format) {
  // Indexed by WeightFormat.
  constexpr std::array kRepack = {repack_panel<F32Weights, WeightFormat::kF32>,
                                  repack_panel<Bf16Weights, WeightFormat::kBf16>,
                                  repack_panel<Int8Weights, WeightFormat::kInt8>,
                                  repack_panel<Int4Weights, WeightFormat::kInt4>};
  Arena on_the_way;
  const Matrix packed = pack_matrix(cpu, on_the_way, stored, format);
  const std::span<std::byte> strips = on_the_way.allocate<std::byte>(packed.bytes());
  cpu.pool().for_each(packed.panels(), [&](int panel, int /*thread*/) {
    kRepack[static_cast<int>(format)](panel_of(packed, panel), packed.groups(),
                                      &strips[panel * packed.panel_bytes()]);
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
