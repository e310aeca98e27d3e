#pragma once

// AMX as a matrix unit. It sums a group's products, or a part's, for 16 rows and 16 outputs. Those
// sums go through memory to the vector units, which scale them in order.

#include "backends/cpu/simd/multiply.h"
#include "backends/cpu/simd/tile_config.h"

namespace tandem {

constexpr int kBlockRows = 16;
constexpr int kBlockColumns = kLanes;

// A panel's quads already lie as tdpbssd takes them.
static inline void arrange_quads(Words (& /*quads*/)[kGroup / 4]) {}

namespace {

template <LevelLayout kLayout>
class MatrixUnit {
 public:
  // Adds the block's products to `sums`, which has rows of kPanel, from `column` on.
  [[gnu::always_inline]] void add_block(const Tile& tile, int column, float* sums) {
    // Copied, since each tile instruction clobbers memory.
    const Tile block = tile;
    alignas(kCacheLine) Ints dots[kTurns][kBlockRows];
    Floats rows[kBlockRows];
    TANDEM_UNROLL
    for (int r = 0; r < kBlockRows; ++r) rows[r] = load(sums + r * kPanel + column);

    // A step's products are stored two steps later and scaled two after that, so that the tiles
    // and the vector units work at once. Tiles are not renamed, and so take turns.
    const int steps = block.groups * kLayout.parts;
    const auto advance = [&]<int kTurn>(int step) __attribute__((always_inline)) {
      constexpr int kPart = kTurn % kLayout.parts;
      constexpr int kStored = (kTurn + kTurns / 2) % kTurns;
      const int group = step / kLayout.parts;
      if (step < steps) multiply<kTurn, kPart>(block, group, column);
      if (step >= kTurns / 2 && step < steps + kTurns / 2)
        tiles_.store<kStored>(dots[kStored], sizeof(Ints));
      if (step >= kTurns && step < steps + kTurns)
        scale<kPart>(block, group - kTurns / kLayout.parts, column, dots[kTurn], rows);
    };
    for (int step = 0; step < steps + kTurns; step += kTurns) {
      advance.template operator()<0>(step);
      advance.template operator()<1>(step + 1);
      advance.template operator()<2>(step + 2);
      advance.template operator()<3>(step + 3);
    }

    TANDEM_UNROLL
    for (int r = 0; r < kBlockRows; ++r) store(sums + r * kPanel + column, rows[r]);
  }

  // Does about this many multiply-adds, in registers.
  void probe(int products) {
    for (; products > 0; products -= kTurns * kBlockRows * kBlockColumns * kDepth) {
      tiles_.add_products<0, kInputs, kWeights>();
      tiles_.add_products<1, kInputs, kWeights>();
      tiles_.add_products<2, kInputs, kWeights>();
      tiles_.add_products<3, kInputs, kWeights>();
    }
  }

 private:
  // Four tiles hold sums. Inputs and weights have two each, from these on.
  static constexpr int kTurns = 4;
  static constexpr int kInputs = 4;
  static constexpr int kWeights = 6;
  static constexpr int kDepth = kGroup / kLayout.parts;
  static constexpr TileConfig kConfig{
      .row_bytes = {64, 64, 64, 64, kDepth, kDepth, 64, 64},
      .rows = {16, 16, 16, 16, 16, 16, kDepth / 4, kDepth / 4},
  };

  template <int kTurn, int kPart>
  [[gnu::always_inline]] void multiply(const Tile& block, int group, int column) {
    if constexpr (kPart == 0) fetch_upcoming(block, group);
    const std::byte* weights = block.weights + group * kLayout.block_bytes() * kPanel;
    tiles_.zero<kTurn>();
    tiles_.load<kInputs + kTurn % 2>(block.inputs + group * sizeof(Int8Inputs) + kPart * kDepth,
                                     block.input_stride);
    tiles_.load<kWeights + kTurn % 2>(weights + kPart * kDepth * kPanel + column * 4, kPanel * 4);
    tiles_.add_products<kTurn, kInputs + kTurn % 2, kWeights + kTurn % 2>();
  }

  template <int kPart>
  [[gnu::always_inline]] static void scale(const Tile& block, int group, int column,
                                           const Ints (&dots)[kBlockRows],
                                           Floats (&rows)[kBlockRows]) {
    const std::byte* weights = block.weights + group * kLayout.block_bytes() * kPanel;
    const Floats scales =
        load_factors<Factor::kF32>(weights + kLayout.scale_at(kPart) * kPanel, column);
    Floats offsets{};
    if constexpr (kLayout.has_offsets())
      offsets = load_factors<Factor::kF32>(weights + kLayout.offset_at(kPart) * kPanel, column);
    const std::byte* inputs = block.inputs + group * sizeof(Int8Inputs);
    TANDEM_UNROLL
    for (int r = 0; r < kBlockRows; ++r, inputs += block.input_stride) {
      // Or GCC keeps an address for each row, on the stack.
      asm("" : "+r"(inputs));
      const auto& x = *reinterpret_cast<const Int8Inputs*>(inputs);
      rows[r] = fma(to_floats(dots[r]), scales * x.scale, rows[r]);
      if constexpr (kLayout.has_offsets())
        rows[r] = fma(offsets, part_total<kLayout.parts, kPart>(x), rows[r]);
    }
  }

  TileRegisters tiles_{kConfig};
};

}  // namespace

static inline float probe_matrix_unit(int rounds) {
  MatrixUnit<signed_layout(level_layout(WeightFormat::kInt8))>().probe(rounds * kProbeProducts);
  return 0;
}

}  // namespace tandem
