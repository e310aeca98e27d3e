#pragma once

#include <cstdint>

#include "backends/cpu/simd/x86_instructions.h"

namespace tandem {

using Floats = float __attribute__((vector_size(32)));
using Ints = std::int32_t __attribute__((vector_size(32)));
using Words = std::uint32_t __attribute__((vector_size(32)));
using Halves = std::uint16_t __attribute__((vector_size(32)));
using Bytes = std::uint8_t __attribute__((vector_size(32)));

constexpr int kLanes = 8;

// Tile shapes for 16 registers. An integer tile's float sums, used once a group, live on the stack.
constexpr int kFloatTileRows = 6;
#ifdef __AVXVNNI__
// vpdpbusd takes 5 cycles and two start in each, so it needs 10 sums. More would push out the
// masks.
constexpr int kIntTileRows = 5;
#else
constexpr int kIntTileRows = 4;
#endif
constexpr int kAttentionVectors = 2;  // times 6 queries
constexpr int kOnePassRows = 2;
static constexpr int tile_vectors(int rows) { return rows <= kOnePassRows ? 4 : 2; }

static inline __m256i first_lanes(int count) {
  return __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < count);
}
static inline __m128i load_half(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}

static inline Floats splat(float x) { return _mm256_set1_ps(x); }
static inline Floats load(const float* from) { return _mm256_loadu_ps(from); }
static inline Floats load(const std::uint16_t* f16) { return _mm256_cvtph_ps(load_half(f16)); }
static inline Floats load_bf16(const std::uint16_t* from) {
  return Floats(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_half(from)), 16));
}
// Lanes from `count` on are `rest`, and their memory is not read.
static inline Floats load_first(const float* from, int count, float rest) {
  const __m256i mask = first_lanes(count);
  return _mm256_blendv_ps(splat(rest), _mm256_maskload_ps(from, mask), __m256(mask));
}
static inline Words load_words(const void* from) {
  return Words(_mm256_loadu_si256(static_cast<const __m256i*>(from)));
}
static inline Words splat_word(const void* from) {
  return Words(_mm256_broadcastd_epi32(_mm_loadu_si32(from)));
}
static inline Ints widen_bytes(const void* from) {
  return Ints(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
}
// Of 16 bytes.
static inline Bytes splat_table(const void* from) {
  return Bytes(_mm256_broadcastsi128_si256(load_half(from)));
}
static inline Words look_up(Bytes table, Words indices) {
  return Words(_mm256_shuffle_epi8(__m256i(table), __m256i(indices)));
}

static inline void store(float* to, Floats x) { _mm256_storeu_ps(to, x); }
static inline void store_first(float* to, int count, Floats x) {
  _mm256_maskstore_ps(to, first_lanes(count), x);
}
static inline void store_f16(std::uint16_t* to, Floats x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
static inline void store_narrow(std::uint16_t* to, Words x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                   _mm_packus_epi32(_mm256_castsi256_si128(__m256i(x)),
                                    _mm256_extracti128_si256(__m256i(x), 1)));
}
static inline void store_narrow(std::int8_t* to, Ints x) {
  const __m128i halves =
      _mm_packs_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1));
  _mm_storeu_si64(to, _mm_packs_epi16(halves, halves));
}

// Lanes in [0, 255] become bytes. Each four of `a` make a word, beside those of the others.
static inline Words narrow_to_quads(Ints a, Ints b, Ints c, Ints d) {
  return Words(_mm256_packus_epi16(_mm256_packs_epi32(__m256i(a), __m256i(b)),
                                   _mm256_packs_epi32(__m256i(c), __m256i(d))));
}

static inline Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
static inline Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
static inline Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
static inline Floats to_floats(Ints x) { return _mm256_cvtepi32_ps(__m256i(x)); }
static inline Ints round_to_ints(Floats x) { return Ints(_mm256_cvtps_epi32(x)); }
static inline Floats less_nearest_integer(Floats x) {
  return x - _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}
static inline unsigned equal_lanes(Floats a, Floats b) {
  return _mm256_movemask_ps(__m256(a == b));
}

static inline float largest_lane(Floats x) {
  const __m128 four = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
  const __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
  return _mm_max_ss(two, _mm_movehdup_ps(two))[0];
}
static inline int sum_lanes(Ints x) {
  const __m128i four =
      _mm_add_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1));
  const __m128i two = _mm_add_epi32(four, _mm_unpackhi_epi64(four, four));
  return _mm_cvtsi128_si32(_mm_add_epi32(two, _mm_srli_epi64(two, 32)));
}
static inline __m128 add_quarters(const Floats (&lanes)[2]) {
  const __m256 eight = lanes[0] + lanes[1];
  return _mm256_castps256_ps128(eight) + _mm256_extractf128_ps(eight, 1);
}

static inline Halves multiply_byte_pairs(Words w, Words x) {
  return Halves(_mm256_maddubs_epi16(__m256i(w), __m256i(x)));
}
static inline Ints add_pairs(Halves x) {
  return Ints(_mm256_madd_epi16(__m256i(x), _mm256_set1_epi16(1)));
}

}  // namespace tandem

#include "backends/cpu/simd/vector_x86_bytes.h"
