#pragma once

#include <cstdint>

#include "backends/cpu/simd/x86_instructions.h"

namespace tandem {

using Floats = float __attribute__((vector_size(64)));
using Ints = std::int32_t __attribute__((vector_size(64)));
using Words = std::uint32_t __attribute__((vector_size(64)));
using Halves = std::uint16_t __attribute__((vector_size(64)));
using Bytes = std::uint8_t __attribute__((vector_size(64)));

constexpr int kLanes = 16;

// Tile shapes for 32 registers. An integer tile holds two sums for each output: 6 x 2 x 2 = 24.
constexpr int kFloatTileRows = 8;
constexpr int kIntTileRows = 6;
constexpr int kAttentionVectors = 4;  // times 6 queries
constexpr int kOnePassRows = kFloatTileRows;
static constexpr int tile_vectors(int /*rows*/) { return 2; }

static inline __mmask16 first_lanes(int count) {
  return count >= kLanes ? 0xffff : count <= 0 ? 0 : (1U << count) - 1;
}

static inline Floats splat(float x) { return _mm512_set1_ps(x); }
static inline Floats load(const float* from) { return _mm512_loadu_ps(from); }
static inline Floats load(const std::uint16_t* f16) {
  return _mm512_cvtph_ps(_mm256_loadu_epi16(f16));
}
static inline Floats load_bf16(const std::uint16_t* from) {
  return Floats(_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_epi16(from)), 16));
}
// Lanes from `count` on are `rest`, and their memory is not read.
static inline Floats load_first(const float* from, int count, float rest) {
  return _mm512_mask_loadu_ps(splat(rest), first_lanes(count), from);
}
static inline Words load_words(const void* from) { return Words(_mm512_loadu_si512(from)); }
static inline Words splat_word(const void* from) {
  return Words(_mm512_broadcastd_epi32(_mm_loadu_si32(from)));
}
static inline Ints widen_bytes(const void* from) {
  return Ints(_mm512_cvtepi8_epi32(_mm_loadu_epi8(from)));
}
// Of 16 bytes.
static inline Bytes splat_table(const void* from) {
  return Bytes(_mm512_broadcast_i32x4(_mm_loadu_epi8(from)));
}
static inline Words look_up(Bytes table, Words indices) {
  return Words(_mm512_shuffle_epi8(__m512i(table), __m512i(indices)));
}

static inline void store(float* to, Floats x) { _mm512_storeu_ps(to, x); }
static inline void store_first(float* to, int count, Floats x) {
  _mm512_mask_storeu_ps(to, first_lanes(count), x);
}
static inline void store_f16(std::uint16_t* to, Floats x) {
  _mm256_storeu_epi16(to, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
static inline void store_narrow(std::uint16_t* to, Words x) {
  _mm256_storeu_epi16(to, _mm512_cvtepi32_epi16(__m512i(x)));
}
static inline void store_narrow(std::int8_t* to, Ints x) {
  _mm_storeu_epi8(to, _mm512_cvtepi32_epi8(__m512i(x)));
}

// Lanes in [0, 255] become bytes. Each four of `a` make a word, beside those of the others.
static inline Words narrow_to_quads(Ints a, Ints b, Ints c, Ints d) {
  return Words(_mm512_packus_epi16(_mm512_packs_epi32(__m512i(a), __m512i(b)),
                                   _mm512_packs_epi32(__m512i(c), __m512i(d))));
}

static inline Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
static inline Floats min(Floats a, Floats b) { return _mm512_min_ps(a, b); }
static inline Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
static inline Floats to_floats(Ints x) { return _mm512_cvtepi32_ps(__m512i(x)); }
static inline Ints round_to_ints(Floats x) { return Ints(_mm512_cvtps_epi32(x)); }
static inline Floats less_nearest_integer(Floats x) {
  return _mm512_reduce_ps(x, _MM_FROUND_TO_NEAREST_INT);
}
static inline unsigned equal_lanes(Floats a, Floats b) { return _mm512_cmpeq_ps_mask(a, b); }

static inline float largest_lane(Floats x) { return _mm512_reduce_max_ps(x); }
static inline int sum_lanes(Ints x) { return _mm512_reduce_add_epi32(__m512i(x)); }
static inline __m128 add_quarters(const Floats (&lanes)[1]) {
  const __m256 eight = _mm512_castps512_ps256(lanes[0]) + _mm512_extractf32x8_ps(lanes[0], 1);
  return _mm256_castps256_ps128(eight) + _mm256_extractf128_ps(eight, 1);
}

#ifdef __AVX512BF16__
static inline Floats dot_bf16(Floats sum, Words w, Words x) {
  return _mm512_dpbf16_ps(sum, __m512bh(w), __m512bh(x));
}
#endif

static inline Halves multiply_byte_pairs(Words w, Words x) {
  return Halves(_mm512_maddubs_epi16(__m512i(w), __m512i(x)));
}
static inline Ints add_pairs(Halves x) {
  return Ints(_mm512_madd_epi16(__m512i(x), _mm512_set1_epi16(1)));
}

}  // namespace tandem

#include "backends/cpu/simd/vector_x86_bytes.h"
