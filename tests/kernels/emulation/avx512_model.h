#pragma once

// The AVX-512 intrinsics that the vector layer uses. These hide the compiler's, which are global.

#include <immintrin.h>

#include <cstdint>
#include <cstring>

// Without optimization, these are macros.
#undef _mm512_cmpeq_ps_mask
#undef _mm512_cvtps_ph
#undef _mm512_extractf32x8_ps
#undef _mm512_reduce_ps
#undef _mm512_slli_epi32

namespace tandem {

template <typename Vector>
static Vector read_vector(const void* from) {
  Vector x;
  std::memcpy(&x, from, sizeof(x));
  return x;
}

static inline __m256 half_of(__m512 x, int half) {
  return reinterpret_cast<const __m256*>(&x)[half];
}
static inline __m256i half_of(__m512i x, int half) {
  return reinterpret_cast<const __m256i*>(&x)[half];
}
static inline __m128i half_of(__m256i x, int half) {
  return reinterpret_cast<const __m128i*>(&x)[half];
}

template <typename Whole, typename MakeHalf>
static Whole by_halves(const MakeHalf& make_half) {
  const decltype(make_half(0)) halves[] = {make_half(0), make_half(1)};
  return read_vector<Whole>(halves);
}

// These do to each half what their AVX2 forms do.

static inline __m512 _mm512_set1_ps(float x) {
  return by_halves<__m512>([&](int) { return _mm256_set1_ps(x); });
}
static inline __m512i _mm512_set1_epi16(short x) {
  return by_halves<__m512i>([&](int) { return _mm256_set1_epi16(x); });
}
static inline __m512i _mm512_broadcastd_epi32(__m128i x) {
  return by_halves<__m512i>([&](int) { return _mm256_broadcastd_epi32(x); });
}
static inline __m512i _mm512_broadcast_i32x4(__m128i x) {
  return by_halves<__m512i>([&](int) { return _mm256_broadcastsi128_si256(x); });
}
static inline __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c) {
  return by_halves<__m512>(
      [&](int h) { return _mm256_fmadd_ps(half_of(a, h), half_of(b, h), half_of(c, h)); });
}
static inline __m512 _mm512_min_ps(__m512 a, __m512 b) {
  return by_halves<__m512>([&](int h) { return _mm256_min_ps(half_of(a, h), half_of(b, h)); });
}
static inline __m512 _mm512_max_ps(__m512 a, __m512 b) {
  return by_halves<__m512>([&](int h) { return _mm256_max_ps(half_of(a, h), half_of(b, h)); });
}
static inline __m512i _mm512_slli_epi32(__m512i x, int bits) {
  return by_halves<__m512i>([&](int h) { return _mm256_slli_epi32(half_of(x, h), bits); });
}
static inline __m512i _mm512_shuffle_epi8(__m512i a, __m512i b) {
  return by_halves<__m512i>(
      [&](int h) { return _mm256_shuffle_epi8(half_of(a, h), half_of(b, h)); });
}
static inline __m512i _mm512_maddubs_epi16(__m512i a, __m512i b) {
  return by_halves<__m512i>(
      [&](int h) { return _mm256_maddubs_epi16(half_of(a, h), half_of(b, h)); });
}
static inline __m512i _mm512_madd_epi16(__m512i a, __m512i b) {
  return by_halves<__m512i>([&](int h) { return _mm256_madd_epi16(half_of(a, h), half_of(b, h)); });
}
static inline __m512i _mm512_packs_epi32(__m512i a, __m512i b) {
  return by_halves<__m512i>(
      [&](int h) { return _mm256_packs_epi32(half_of(a, h), half_of(b, h)); });
}
static inline __m512i _mm512_packus_epi16(__m512i a, __m512i b) {
  return by_halves<__m512i>(
      [&](int h) { return _mm256_packus_epi16(half_of(a, h), half_of(b, h)); });
}
static inline __m512 _mm512_cvtepi32_ps(__m512i x) {
  return by_halves<__m512>([&](int h) { return _mm256_cvtepi32_ps(half_of(x, h)); });
}
static inline __m512i _mm512_cvtps_epi32(__m512 x) {
  return by_halves<__m512i>([&](int h) { return _mm256_cvtps_epi32(half_of(x, h)); });
}
static inline __m512 _mm512_cvtph_ps(__m256i x) {
  return by_halves<__m512>([&](int h) { return _mm256_cvtph_ps(half_of(x, h)); });
}
static inline __m512i _mm512_cvtepu16_epi32(__m256i x) {
  return by_halves<__m512i>([&](int h) { return _mm256_cvtepu16_epi32(half_of(x, h)); });
}
static inline __m256i _mm512_cvtps_ph(__m512 x, int /*to_nearest*/) {
  return by_halves<__m256i>(
      [&](int h) { return _mm256_cvtps_ph(half_of(x, h), _MM_FROUND_TO_NEAREST_INT); });
}

// Memory. A lane that is masked off is not touched.

static inline __m512 _mm512_loadu_ps(const void* from) { return read_vector<__m512>(from); }
static inline __m512i _mm512_loadu_si512(const void* from) { return read_vector<__m512i>(from); }
static inline __m256i _mm256_loadu_epi16(const void* from) { return read_vector<__m256i>(from); }
static inline __m128i _mm_loadu_epi8(const void* from) { return read_vector<__m128i>(from); }
static inline void _mm512_storeu_ps(void* to, __m512 x) { std::memcpy(to, &x, sizeof(x)); }
static inline void _mm256_storeu_epi16(void* to, __m256i x) { std::memcpy(to, &x, sizeof(x)); }
static inline void _mm_storeu_epi8(void* to, __m128i x) { std::memcpy(to, &x, sizeof(x)); }
static inline __m512 _mm512_mask_loadu_ps(__m512 rest, __mmask16 mask, const float* from) {
  for (int lane = 0; lane < 16; ++lane) {
    if (mask >> lane & 1) rest[lane] = from[lane];
  }
  return rest;
}
static inline void _mm512_mask_storeu_ps(float* to, __mmask16 mask, __m512 x) {
  for (int lane = 0; lane < 16; ++lane) {
    if (mask >> lane & 1) to[lane] = x[lane];
  }
}

// The rest have no such form.

static inline __m256 _mm512_castps512_ps256(__m512 x) { return half_of(x, 0); }
static inline __m256 _mm512_extractf32x8_ps(__m512 x, int half) { return half_of(x, half); }
static inline __m512i _mm512_cvtepi8_epi32(__m128i x) {
  return __m512i(__builtin_convertvector(__v16qs(x), __v16si));
}
static inline __m256i _mm512_cvtepi32_epi16(__m512i x) {
  return __m256i(__builtin_convertvector(__v16si(x), __v16hi));
}
static inline __m128i _mm512_cvtepi32_epi8(__m512i x) {
  return __m128i(__builtin_convertvector(__v16si(x), __v16qs));
}
static inline __mmask16 _mm512_cmpeq_ps_mask(__m512 a, __m512 b) {
  __mmask16 mask = 0;
  for (int lane = 0; lane < 16; ++lane) mask |= (a[lane] == b[lane]) << lane;
  return mask;
}
static inline int _mm512_reduce_add_epi32(__m512i x) {
  unsigned sum = 0;
  for (int lane = 0; lane < 16; ++lane) sum += __v16su(x)[lane];
  return static_cast<int>(sum);
}
// In GCC's order, which decides between NaNs and between zeros.
static inline float _mm512_reduce_max_ps(__m512 x) {
  const __m256 eight = _mm256_max_ps(half_of(x, 1), half_of(x, 0));
  const __m128 four = _mm_max_ps(_mm256_extractf128_ps(eight, 1), _mm256_castps256_ps128(eight));
  const __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
  return _mm_max_ss(two, _mm_movehdup_ps(two))[0];
}
// An infinity leaves zero.
static inline __m512 _mm512_reduce_ps(__m512 x, int /*to_nearest*/) {
  for (int lane = 0; lane < 16; ++lane)
    x[lane] = __builtin_isinf(x[lane]) ? 0 : x[lane] - __builtin_nearbyintf(x[lane]);
  return x;
}
// The odd product comes first. Denormals are flushed, as on every thread that runs kernels.
static inline __m512 _mm512_dpbf16_ps(__m512 sums, __m512bh a, __m512bh b) {
  sums = _mm512_fmadd_ps(__m512(__v16su(a) & 0xffff0000), __m512(__v16su(b) & 0xffff0000), sums);
  return _mm512_fmadd_ps(__m512(__v16su(a) << 16), __m512(__v16su(b) << 16), sums);
}

}  // namespace tandem
