#pragma once

// The names of kernels/ptx.h, and CUDA's built-ins, for a plain C++ compiler.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "cuda/emulation/grid.h"
#include "ops/scalar/float_bits.h"

#define DEVICE inline
#define UNROLL
#define UNROLL_BY_8
#define UNROLL_BY_4
#define ROLLED
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)

namespace tandem::cuda {

using std::max;
using std::min;

inline int thread_index() { return emulation::here().thread; }
inline int block_threads() { return emulation::here().shape->threads; }
inline Grid block_index() { return emulation::here().block; }
inline Grid grid_size() { return emulation::here().shape->grid; }
inline std::byte* shared_memory() { return emulation::here().shared; }

inline void __syncthreads() { emulation::meet_block(); }
inline void __syncwarp() { emulation::exchange({}); }
inline void __threadfence() {}
inline int atomicAdd(int* at, int value) { return (*at += value) - value; }
inline float __ldcg(const float* at) { return *at; }
inline float __uint_as_float(std::uint32_t bits) { return std::bit_cast<float>(bits); }
inline std::uint32_t __float_as_uint(float x) { return std::bit_cast<std::uint32_t>(x); }

inline std::uint32_t __byte_perm(std::uint32_t low, std::uint32_t high, std::uint32_t selector) {
  const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
  std::uint32_t picked = 0;
  for (int i = 0; i < 4; ++i) picked |= (bytes >> (selector >> 4 * i & 7) * 8 & 0xff) << 8 * i;
  return picked;
}

template <typename T>
T shuffle_xor(T value, int mask) {
  const emulation::Offer* warp = emulation::exchange({{std::bit_cast<std::uint32_t>(value)}});
  return std::bit_cast<T>(warp[thread_index() % kWarp ^ mask].words[0]);
}

// Lane 4r + t gets columns 2t and 2t + 1 of rows r and r + 8.
inline void multiply_bytes(int (&sums)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2],
                           int start) {
  const int* products = emulation::multiply({{a[0], a[1], a[2], a[3], b[0], b[1]}});
  const int lane = thread_index() % kWarp;
  for (int i = 0; i < 4; ++i) sums[i] = start + products[2 * lane + i / 2 * 64 + i % 2];
}

// An unsigned byte is its lower seven bits, less its top bit taken as signed.
inline void add_unsigned_products(int (&sums)[4], const std::uint32_t (&a)[4],
                                  const std::uint32_t (&b)[2]) {
  for (const std::uint32_t mask : {0x7f7f7f7fU, 0x80808080U}) {
    int products[4];
    multiply_bytes(products, {a[0] & mask, a[1] & mask, a[2] & mask, a[3] & mask}, b, 0);
    for (int i = 0; i < 4; ++i) sums[i] += mask % 2 == 1 ? products[i] : -products[i];
  }
}

inline int add_byte_products(std::uint32_t a, std::uint32_t b, int sum) {
  for (int shift = 0; shift < 32; shift += 8) {
    sum += static_cast<std::int8_t>(a >> shift) * static_cast<std::int8_t>(b >> shift);
  }
  return sum;
}

inline float widen_f16(std::uint16_t bits) { return from_f16(bits); }
inline std::uint16_t narrow_f16(float x) { return to_f16(x); }

inline void prefetch(const void* /*at*/) {}
inline void admit_next_kernel() {}
inline void finish_reads_before_copies() {}
inline void wait_for_earlier_kernels() { emulation::note_wait_for_earlier_kernels(); }

// With Hopper's bulk copies.
class Barrier {
 public:
  void expect_threads(int count) { emulation::init_barrier(&state_, count); }
  void arrive() { emulation::arrive(&state_, 0); }
  void wait(int parity) { emulation::wait_for_phase(&state_, parity); }
  void expect_copies() { expect_threads(1); }

  void copy(std::byte* to, int to_stride, const std::byte* from, std::size_t from_stride, int runs,
            int bytes) {
    const int run = thread_index() % kWarp;
    if (run >= runs) return;
    emulation::start_copy(&state_, to + run * to_stride, from + run * from_stride, bytes);
  }

  void end_copies(int bytes) {
    if (thread_index() % kWarp == 0) emulation::arrive(&state_, bytes);
  }

 private:
  std::uint64_t state_;
};

template <auto kKernel, typename Job>
const void* entry_point() {
  const emulation::Kernel call = [](const std::byte* job) {
    kKernel(*reinterpret_cast<const Job*>(job));
  };
  return reinterpret_cast<const void*>(call);
}

}  // namespace tandem::cuda
