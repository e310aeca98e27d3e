#pragma once

// Arm's smmla as a matrix unit. It multiplies eight inputs of two rows by those of two outputs, so
// a vector here holds a square of results: the first row's two, and then the second's.

#include "backends/cpu/simd/multiply.h"
#include "backends/cpu/simd/probes.h"

namespace tandem {

// Eight squares, each with an integer and a float sum.
constexpr int kBlockRows = 4;
constexpr int kBlockColumns = 8;

// Two quads of four outputs become eight inputs of the first two outputs, and eight of the others.
static inline void arrange_quads(Words (&quads)[kGroup / 4]) {
  TANDEM_UNROLL
  for (int quad = 0; quad < kGroup / 4; quad += 2) {
    const Words first = vzip1q_u32(quads[quad], quads[quad + 1]);
    quads[quad + 1] = vzip2q_u32(quads[quad], quads[quad + 1]);
    quads[quad] = first;
  }
}

// The lower halves of two vectors, or the upper. It turns two rows into two squares, and back.
template <typename Vector>
static inline Vector join_halves(int half, Vector a, Vector b) {
  return Vector(half == 0 ? vzip1q_u64(uint64x2_t(a), uint64x2_t(b))
                          : vzip2q_u64(uint64x2_t(a), uint64x2_t(b)));
}

static inline Ints add_square(Ints sums, Words rows, Words outputs) {
  return vmmlaq_s32(sums, int8x16_t(rows), int8x16_t(outputs));
}

namespace {

template <LevelLayout kLayout>
class MatrixUnit {
 public:
  // Adds the block's products to `sums`, which has rows of kPanel, from `column` on.
  [[gnu::always_inline]] void add_block(const Tile& block, std::ptrdiff_t column, float* sums) {
    const auto upper_row = [&](int down, int across) {
      return sums + 2 * down * kPanel + column + across / 2 * kLanes;
    };
    Floats squares[kDown][kAcross];
    for_each_square([&](int down, int across) {
      const float* row = upper_row(down, across);
      squares[down][across] = join_halves(across % 2, load(row), load(row + kPanel));
    });
    for (int group = 0; group < block.groups; ++group) {
      fetch_upcoming(block, group);
      const std::byte* weights = block.weights + group * kLayout.block_bytes() * kPanel;
      const Int8Inputs* inputs[kBlockRows];
      TANDEM_UNROLL
      for (int r = 0; r < kBlockRows; ++r)
        inputs[r] =
            reinterpret_cast<const Int8Inputs*>(block.inputs + r * block.input_stride) + group;
      add_part<0>(weights + column * 4, inputs, squares);
      if constexpr (kLayout.parts == 2) add_part<1>(weights + column * 4, inputs, squares);
    }
    for_each_square([&](int down, int across) {
      const Floats* two = &squares[down][across / 2 * 2];
      store(upper_row(down, across) + across % 2 * kPanel, join_halves(across % 2, two[0], two[1]));
    });
  }

 private:
  static constexpr int kDown = kBlockRows / 2;
  static constexpr int kAcross = kBlockColumns / 2;
  static constexpr int kDepth = kGroup / kLayout.parts;

  template <typename Body>
  [[gnu::always_inline]] static void for_each_square(const Body& body) {
    TANDEM_UNROLL
    for (int across = 0; across < kAcross; ++across) {
      TANDEM_UNROLL
      for (int down = 0; down < kDown; ++down) body(down, across);
    }
  }

  // Two outputs' factors, for both rows of a square.
  [[gnu::always_inline]] static Floats load_pair(const std::byte* factors, int across) {
    std::uint64_t pair = 0;
    __builtin_memcpy(&pair, factors + across * sizeof(pair), sizeof(pair));
    return Floats(vdupq_n_u64(pair));
  }

  // `weights` points at the first column's bytes. Each quad and each factor takes four.
  template <int kPart>
  [[gnu::always_inline]] static void add_part(const std::byte* weights,
                                              const Int8Inputs* (&inputs)[kBlockRows],
                                              Floats (&squares)[kDown][kAcross]) {
    Ints dots[kDown][kAcross] = {};
    TANDEM_UNROLL
    for (int first = kPart * kDepth; first < (kPart + 1) * kDepth; first += 8) {
      for_each_square([&](int down, int across) {
        const Words x =
            join_halves(first / 8 % 2, load_words(&inputs[2 * down]->values[first & 16]),
                        load_words(&inputs[2 * down + 1]->values[first & 16]));
        const Words w = load_words(weights + (first + across % 2 * 4) * kPanel + across / 2 * 16);
        dots[down][across] = add_square(dots[down][across], x, w);
      });
    }
    for_each_square([&](int down, int across) {
      const Int8Inputs& upper = *inputs[2 * down];
      const Int8Inputs& lower = *inputs[2 * down + 1];
      const Floats scales = load_pair(weights + kLayout.scale_at(kPart) * kPanel, across) *
                            join_halves(0, splat(upper.scale), splat(lower.scale));
      Floats& sums = squares[down][across];
      sums = fma(to_floats(dots[down][across]), scales, sums);
      if constexpr (kLayout.has_offsets()) {
        const Floats totals = join_halves(0, part_total<kLayout.parts, kPart>(upper),
                                          part_total<kLayout.parts, kPart>(lower));
        sums = fma(load_pair(weights + kLayout.offset_at(kPart) * kPanel, across), totals, sums);
      }
    });
  }
};

}  // namespace

static inline float probe_matrix_unit(int rounds) {
  return probe<Ints, 8>(rounds, [](Ints sums, Words w) { return add_square(sums, w, w); });
}

}  // namespace tandem
