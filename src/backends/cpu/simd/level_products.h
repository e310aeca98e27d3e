#pragma once

// One group of a tile's inputs times one block of quantized weights, in any LevelLayout.

#include "backends/cpu/simd/vector.h"
#include "ops/level_layout.h"

namespace tandem {

// x86 multiplies unsigned bytes by signed ones, so each value is raised by 2 to this power, and the
// inputs' sum takes that back. Zero stands for values that are not raised.
static consteval int raise_bits(const LevelLayout& layout) {
  if (layout.has_table()) return layout.codebook == Codebook::kIq4 ? 7 : 4;
  return layout.codebook == Codebook::kCentred ? layout.bits - 1 : 0;
}

static consteval bool has_whole_bytes(const LevelLayout& layout) { return raise_bits(layout) == 7; }

// The same weights in a form that needs no arithmetic to read. All formats come to one of five.
static consteval LevelLayout unpacked_layout(const LevelLayout& layout) {
  const bool offsets = layout.has_offsets();
  return {.bits = has_whole_bytes(layout) ? 8 : 4 + layout.parts,
          .codebook = offsets ? Codebook::kUnsigned : Codebook::kCentred,
          .scale = Factor::kF32,
          .offset = offsets ? Factor::kF32 : Factor::kNone,
          .parts = layout.parts,
          .unpacked = true};
}

// Where they lie as signed bytes, which are not raised. All formats come to one of four.
static consteval LevelLayout signed_layout(const LevelLayout& layout) {
  LevelLayout unpacked = unpacked_layout(layout);
  unpacked.bits = 8;
  return unpacked;
}

template <int kBits>
[[gnu::always_inline]] static inline Words load_plane(const std::byte* plane, int quad,
                                                      std::ptrdiff_t column, int lowest_bit) {
  const Words words = load_words(plane + column * 4 + quad * kBits / 8 * kPanel * 4);
  if constexpr (kBits == 8) return words;
  const int shift = quad * kBits % 8 - lowest_bit;
  const std::uint32_t mask = ((1U << kBits) - 1) * 0x01010101 << lowest_bit;
  return (shift >= 0 ? words >> shift : words << -shift) & mask;
}

// The raised values of four consecutive inputs.
template <LevelLayout kLayout>
[[gnu::always_inline]] static inline Words load_quad(const std::byte* block, int quad,
                                                     std::ptrdiff_t column) {
  const Words low = load_plane<kLayout.low_bits()>(block, quad, column, 0);
  if constexpr (kLayout.has_table()) {
    const Bytes table = splat_table(kLayout.codebook == Codebook::kIq4 ? kIq4Values : kFp4Values);
    return look_up(table + static_cast<std::uint8_t>(1 << raise_bits(kLayout)), low);
  } else if constexpr (kLayout.high_bits() > 0) {
    return low | load_plane<kLayout.high_bits()>(block + kLayout.high_plane_at() * kPanel, quad,
                                                 column, kLayout.low_bits());
  }
  return low;
}

template <Factor kType>
[[gnu::always_inline]] static inline Floats load_factors(const std::byte* from,
                                                         std::ptrdiff_t column) {
  const std::byte* at = from + column * factor_bytes(kType);
  if constexpr (kType == Factor::kByte) return to_floats(widen_bytes(at));
  if constexpr (kType == Factor::kF16) return load(reinterpret_cast<const std::uint16_t*>(at));
  if constexpr (kType == Factor::kBf16)
    return load_bf16(reinterpret_cast<const std::uint16_t*>(at));
  return load(reinterpret_cast<const float*>(at));
}

// -128 times the sum of a part's inputs.
template <int kParts, int kPart>
[[gnu::always_inline]] static inline std::int32_t part_offset(const Int8Inputs& x) {
  if constexpr (kParts == 1) return x.offset;
  return kPart == 0 ? x.first_half_offset : x.offset - x.first_half_offset;
}

// Their sum, scaled.
template <int kParts, int kPart>
[[gnu::always_inline]] static inline Floats part_total(const Int8Inputs& x) {
  if constexpr (kParts == 1) return splat(x.total);
  return to_floats((Ints{} - part_offset<kParts, kPart>(x)) >> 7) * x.scale;
}

// Each instruction set has a class of its own.
namespace {

// Walks along a panel, for the columns from `column` on.
template <LevelLayout kLayout, int kVectors>
class LevelReader {
 public:
  using Inputs = Int8Inputs;

  [[gnu::always_inline]] LevelReader(const std::byte* panel, std::ptrdiff_t column)
      : next_(panel), column_(column) {}

  template <int kRows>
  [[gnu::always_inline]] void add_group(Floats (&sums)[kRows][kVectors], int group,
                                        const Inputs* (&inputs)[kRows]) {
    if constexpr (kLayout.has_commons()) {
      if (group % kSuperGroups == 0) read_commons();
    }
    add_part<0>(sums, inputs);
    if constexpr (kLayout.parts == 2) add_part<1>(sums, inputs);
    next_ += kLayout.block_bytes() * kPanel;
  }

  // Writes the group's block in kTo, which is unpacked. convert() changes the raised values first.
  template <LevelLayout kTo, typename Convert>
  [[gnu::always_inline]] void unpack_group(int group, std::byte* block, const Convert& convert) {
    if constexpr (kLayout.has_commons()) {
      if (group % kSuperGroups == 0) read_commons();
    }
    TANDEM_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const std::ptrdiff_t column = column_ + v * kLanes;
      const auto put = [&](int at, Floats x) {
        store(reinterpret_cast<float*>(block + at * kPanel) + column, x);
      };
      Words quads[kGroup / 4];
      TANDEM_UNROLL
      for (int quad = 0; quad < kGroup / 4; ++quad)
        quads[quad] = load_quad<kLayout>(next_, quad, column);
      convert(quads);
      TANDEM_UNROLL
      for (int quad = 0; quad < kGroup / 4; ++quad) put(4 * quad, as_floats(quads[quad]));
      TANDEM_UNROLL
      for (int part = 0; part < kLayout.parts; ++part) {
        const PartFactors factors = factors_of(part, v);
        put(kTo.scale_at(part), factors.scales);
        if constexpr (kLayout.has_offsets()) put(kTo.offset_at(part), factors.offsets);
      }
    }
    next_ += kLayout.block_bytes() * kPanel;
  }

 private:
  struct PartFactors {
    Floats scales;
    Floats offsets;
  };

  static constexpr int kRaise = raise_bits(kLayout);
  static constexpr int kQuads = kGroup / 4 / kLayout.parts;
  static constexpr bool kWholeBytes = has_whole_bytes(kLayout);
  static_assert(kWholeBytes || (kQuads << kLayout.bits) <= 256, "add_narrow() would overflow");

  [[gnu::always_inline]] void read_commons() {
    TANDEM_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const std::ptrdiff_t column = column_ + v * kLanes;
      common_scales_[v] = load_factors<kLayout.common>(next_, column);
      if constexpr (kLayout.has_offsets()) {
        common_offsets_[v] =
            load_factors<kLayout.common>(next_ + factor_bytes(kLayout.common) * kPanel, column);
      }
    }
    next_ += kLayout.common_bytes() * kPanel;
  }

  [[gnu::always_inline]] PartFactors factors_of(int part, int v) const {
    const std::ptrdiff_t column = column_ + v * kLanes;
    Floats scales = load_factors<kLayout.scale>(next_ + kLayout.scale_at(part) * kPanel, column);
    Floats offsets{};
    if constexpr (kLayout.has_offsets()) {
      offsets = load_factors<kLayout.offset>(next_ + kLayout.offset_at(part) * kPanel, column);
      if constexpr (kLayout.zero_point) offsets *= scales;
      if constexpr (kLayout.has_commons()) offsets *= common_offsets_[v];
    }
    if constexpr (kLayout.has_commons()) scales *= common_scales_[v];
    return {scales, offsets};
  }

  template <int kPart>
  [[gnu::always_inline]] static Ints correction(const Inputs& x) {
    if constexpr (kRaise == 0) return Ints{};
    return (Ints{} + part_offset<kLayout.parts, kPart>(x)) >> (7 - kRaise);
  }

  template <int kPart, int kRows>
  [[gnu::always_inline]] void add_part(Floats (&sums)[kRows][kVectors],
                                       const Inputs* (&inputs)[kRows]) const {
    Ints dots[kRows][kVectors];
    TANDEM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Ints start = correction<kPart>(*inputs[r]);
      TANDEM_UNROLL
      for (int v = 0; v < kVectors; ++v)
        dots[r][v] = kWholeBytes ? start_int8(start) : start_narrow(start);
    }
    TANDEM_UNROLL
    for (int quad = kPart * kQuads; quad < (kPart + 1) * kQuads; ++quad) {
      Words w[kVectors];
      TANDEM_UNROLL
      for (int v = 0; v < kVectors; ++v)
        w[v] = load_quad<kLayout>(next_, quad, column_ + v * kLanes);
      TANDEM_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Words x = splat_word(&inputs[r]->values[4 * quad]);
        TANDEM_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          dots[r][v] =
              kWholeBytes ? add_int8(dots[r][v], w[v], x) : add_narrow(dots[r][v], w[v], x);
        }
      }
    }
    TANDEM_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const auto [scales, offsets] = factors_of(kPart, v);
      TANDEM_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Inputs& x = *inputs[r];
        const Ints dot = kWholeBytes ? dots[r][v] : finish_narrow(dots[r][v], correction<kPart>(x));
        sums[r][v] = fma(to_floats(dot), scales * x.scale, sums[r][v]);
        if constexpr (kLayout.has_offsets())
          sums[r][v] = fma(offsets, part_total<kLayout.parts, kPart>(x), sums[r][v]);
      }
    }
  }

  const std::byte* next_;
  std::ptrdiff_t column_;  // with an int, GCC keeps a register for each offset
  Floats common_scales_[kVectors];
  Floats common_offsets_[kVectors];
};

}  // namespace
}  // namespace tandem
