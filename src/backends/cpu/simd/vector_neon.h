#pragma once

#include <arm_neon.h>

#include <cstdint>

namespace tandem {

using Floats = float __attribute__((vector_size(16)));
using Ints = std::int32_t __attribute__((vector_size(16)));
using Words = std::uint32_t __attribute__((vector_size(16)));
using Bytes = std::uint8_t __attribute__((vector_size(16)));

constexpr int kLanes = 4;

// Tile shapes for 32 registers, counted and not timed. A bf16 tile holds each weight's two halves,
// 5 x 4 + 8, and an integer tile two sums for each output, 3 x 4 x 2 + 4.
constexpr int kFloatTileRows = 5;
constexpr int kIntTileRows = 3;
constexpr int kAttentionVectors = 4;  // times 6 queries
constexpr int kOnePassRows = 1;
static constexpr int tile_vectors(int rows) { return rows <= kOnePassRows ? 8 : 4; }

static inline Floats splat(float x) { return vdupq_n_f32(x); }
static inline Floats load(const float* from) { return vld1q_f32(from); }
// Conversions keep f16's denormals, whatever FPCR says about flushing.
static inline Floats load(const std::uint16_t* f16) {
  return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(f16)));
}
static inline Floats load_bf16(const std::uint16_t* from) {
  return Floats(vshll_n_u16(vld1_u16(from), 16));
}
// Lanes from `count` on are `rest`, and their memory is not read.
static inline Floats load_first(const float* from, int count, float rest) {
  if (count >= kLanes) return load(from);
  return Floats{count > 0 ? from[0] : rest, count > 1 ? from[1] : rest, count > 2 ? from[2] : rest,
                rest};
}
static inline Words load_words(const void* from) {
  return Words(vld1q_u8(static_cast<const std::uint8_t*>(from)));
}
static inline Words splat_word(const void* from) {
  std::uint32_t word = 0;
  __builtin_memcpy(&word, from, sizeof(word));
  return vdupq_n_u32(word);
}
static inline Ints widen_bytes(const void* from) {
  return vmovl_s16(vget_low_s16(vmovl_s8(vget_low_s8(int8x16_t(splat_word(from))))));
}
// Of 16 bytes.
static inline Bytes splat_table(const void* from) { return Bytes(load_words(from)); }
static inline Words look_up(Bytes table, Words indices) {
  return Words(vqtbl1q_u8(uint8x16_t(table), uint8x16_t(indices)));
}

static inline void store(float* to, Floats x) { vst1q_f32(to, x); }
static inline void store_first(float* to, int count, Floats x) {
  if (count >= kLanes) return store(to, x);
  if (count > 0) to[0] = x[0];
  if (count > 1) to[1] = x[1];
  if (count > 2) to[2] = x[2];
}
static inline void store_f16(std::uint16_t* to, Floats x) {
  vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(x)));
}
static inline void store_narrow(std::uint16_t* to, Words x) { vst1_u16(to, vmovn_u32(x)); }
static inline void store_narrow(std::int8_t* to, Ints x) {
  const int16x4_t halves = vmovn_s32(x);
  const int8x8_t bytes = vmovn_s16(vcombine_s16(halves, halves));
  __builtin_memcpy(to, &bytes, kLanes);
}

// Lanes in [0, 255] become bytes. Each four of `a` make a word, beside those of the others.
static inline Words narrow_to_quads(Ints a, Ints b, Ints c, Ints d) {
  return Words(vuzp1q_u8(uint8x16_t(vuzp1q_u16(uint16x8_t(a), uint16x8_t(b))),
                         uint8x16_t(vuzp1q_u16(uint16x8_t(c), uint16x8_t(d)))));
}

static inline Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
// These give `b` for a NaN and for two zeros, as the scalar kernels do. Neither fmin nor fminnm
// does.
static inline Floats min(Floats a, Floats b) { return a < b ? a : b; }
static inline Floats max(Floats a, Floats b) { return a > b ? a : b; }
static inline Floats to_floats(Ints x) { return vcvtq_f32_s32(x); }
static inline Ints round_to_ints(Floats x) { return vcvtnq_s32_f32(x); }
static inline Floats less_nearest_integer(Floats x) { return x - vrndnq_f32(x); }
static inline unsigned equal_lanes(Floats a, Floats b) {
  return vaddvq_u32(Words(a == b) & Words{1, 2, 4, 8});
}

static inline float largest_lane(Floats x) { return vmaxnmvq_f32(x); }
static inline int sum_lanes(Ints x) { return vaddvq_s32(x); }
static inline Floats add_quarters(const Floats (&lanes)[4]) {
  return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
}

// The compiler forgets what it knew of `x`, at every call.
static inline void hide_value(Words& x) { asm volatile("" : "+w"(x)); }

// An integer dot product is finish(add(... add(start(correction), w, x) ...), correction). Each
// lane of w and x holds four bytes, and `correction` takes back what makes the weights unsigned.
static inline Ints add_byte_products(Ints sum, Words w, Words x) {
  return vdotq_s32(sum, int8x16_t(w), int8x16_t(x));
}

#ifdef __ARM_FEATURE_MATMUL_INT8
static inline Ints start_int8(Ints correction) { return correction; }
static inline Ints add_int8(Ints sum, Words w, Words x) {
  return vusdotq_s32(sum, uint8x16_t(w), int8x16_t(x));
}
#else
// sdot takes both sides as signed, so the weight is centered and needs no correction.
static inline Ints start_int8(Ints /*correction*/) { return Ints{}; }
static inline Ints add_int8(Ints sum, Words w, Words x) {
  return add_byte_products(sum, w ^ 0x80808080, x);
}
#endif

static inline Ints start_narrow(Ints correction) { return correction; }
static inline Ints add_narrow(Ints sum, Words w, Words x) { return add_byte_products(sum, w, x); }
static inline Ints finish_narrow(Ints sum, Ints /*correction*/) { return sum; }

constexpr bool kNarrowSums = false;
// As add_narrow(), for `w` up to 254, whose halves sdot can take as signed.
static inline Ints add_unsigned(Ints sum, Words w, Words x) {
#ifdef __ARM_FEATURE_MATMUL_INT8
  return add_int8(sum, w, x);
#else
  const auto half = Words(Bytes(w) >> 1);
  return add_byte_products(add_byte_products(sum, half, x), w - half, x);
#endif
}

}  // namespace tandem
