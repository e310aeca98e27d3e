#pragma once

// The intrinsics, and all assembly that names a register. Tests put a model in this file's place,
// to run the kernels on a processor that lacks their instructions.

// GCC 12 warns about the lanes that its own intrinsics leave undefined.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop

#include <cstddef>

#include "backends/cpu/simd/tile_config.h"

namespace tandem {

// Stops GCC from regrouping a chain of integer sums into a tree that spills.
template <typename Vector>
static inline Vector in_order(Vector sum) {
  asm("" : "+v"(sum));
  return sum;
}

// The compiler forgets what it knew of `x`, at every call.
template <typename Vector>
static inline void hide_value(Vector& x) {
  asm volatile("" : "+x"(x));
}

// GCC 12 copies the sum to and from another register around the intrinsic.
template <typename Sums, typename Quads>
static inline Sums vpdpbusd(Sums sum, Quads unsigned_bytes, Quads signed_bytes) {
#ifdef __AVX512VNNI__
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
#else
  // The assembler would choose EVEX, which is part of AVX-512.
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(unsigned_bytes), "x"(signed_bytes));
#endif
  return sum;
}

#ifdef __AMX_INT8__
namespace {

// This thread's tiles have the given shapes while it lives. GCC 12's intrinsics for them do not
// declare all the memory that they read.
class TileRegisters {
 public:
  explicit TileRegisters(const TileConfig& config) { asm volatile("ldtilecfg %0" : : "m"(config)); }
  TileRegisters(const TileRegisters&) = delete;
  TileRegisters& operator=(const TileRegisters&) = delete;
  // Or each switch of threads would save 8 KiB.
  ~TileRegisters() { asm volatile("tilerelease"); }

  template <int kTile>
  void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
  }
  template <int kTile>
  void load(const void* from, std::size_t stride) {
    asm volatile("tileloadd (%1,%2,1), %%tmm%c0" : : "i"(kTile), "r"(from), "r"(stride) : "memory");
  }
  template <int kTile>
  void store(void* to, std::size_t stride) {
    asm volatile("tilestored %%tmm%c0, (%1,%2,1)" : : "i"(kTile), "r"(to), "r"(stride) : "memory");
  }
  // sums[m][n] += left[m][4k + i] * right[k][4n + i], for signed bytes.
  template <int kSums, int kLeft, int kRight>
  void add_products() {
    asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kLeft), "i"(kRight));
  }
};

}  // namespace
#endif

}  // namespace tandem
