#pragma once

// All that kernels use of a GPU beyond C++ and CUDA's built-ins. Without nvcc, whoever compiles
// them has to give these names first.

#include "backends/cuda/launch.h"

#ifdef __CUDACC__

#include <cuda_fp16.h>

#include <cstdint>

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define UNROLL_BY_8 _Pragma("unroll 8")
#define UNROLL_BY_4 _Pragma("unroll 4")
#define ROLLED _Pragma("unroll 1")

namespace tandem::cuda {

DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
DEVICE int block_threads() { return static_cast<int>(blockDim.x); }
DEVICE Grid block_index() {
  return {static_cast<int>(blockIdx.x), static_cast<int>(blockIdx.y), static_cast<int>(blockIdx.z)};
}
DEVICE Grid grid_size() {
  return {static_cast<int>(gridDim.x), static_cast<int>(gridDim.y), static_cast<int>(gridDim.z)};
}

DEVICE std::byte* shared_memory() {
  extern __shared__ __align__(128) std::byte bytes[];
  return bytes;
}

// All 32 lanes must call these three.
template <typename T>
DEVICE T shuffle_xor(T value, int mask) {
  return __shfl_xor_sync(~0U, value, mask);
}

// sums[16][8] = start + a[16][32] b[8][32]^T, in signed bytes.
DEVICE void multiply_bytes(int (&sums)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2],
                           int start) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%10, %10, %10, %10};"
      : "=r"(sums[0]), "=r"(sums[1]), "=r"(sums[2]), "=r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "r"(start));
}

// sums += the same product, where `a` is unsigned.
DEVICE void add_unsigned_products(int (&sums)[4], const std::uint32_t (&a)[4],
                                  const std::uint32_t (&b)[2]) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

DEVICE int add_byte_products(std::uint32_t a, std::uint32_t b, int sum) {
  return __dp4a(static_cast<int>(a), static_cast<int>(b), sum);
}

DEVICE float widen_f16(std::uint16_t bits) { return __half2float(__ushort_as_half(bits)); }
DEVICE std::uint16_t narrow_f16(float x) { return __half_as_ushort(__float2half_rn(x)); }

// Into the second-level cache, which is safe even while an earlier kernel still writes there.
DEVICE void prefetch(const void* at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }

// Lets the next kernel start, and fetch its weights. Before sm_90, kernels do not overlap.
DEVICE void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Before this, a kernel must write nothing, and read nothing that a kernel writes. Every block
// must call it, or the next kernel could overtake the one before.
DEVICE void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Bulk copies take a path of their own to shared memory, which a barrier alone does not order.
DEVICE void finish_reads_before_copies() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

// An mbarrier, in shared memory. A phase ends once enough threads have arrived, and their copies.
class Barrier {
 public:
  DEVICE void expect_threads(int count) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address()), "r"(count) : "memory");
  }

  DEVICE void arrive() {
    asm volatile("{.reg .b64 state; mbarrier.arrive.shared.b64 state, [%0];}" ::"r"(address())
                 : "memory");
  }

  // Until the latest phase of this parity has ended.
  DEVICE void wait(int parity) {
    asm volatile(
        "{.reg .pred ended; again:"
#if __CUDA_ARCH__ >= 900
        "mbarrier.try_wait.parity.shared.b64 ended, [%0], %1;"
#else
        "mbarrier.test_wait.parity.shared.b64 ended, [%0], %1;"
#endif
        "@!ended bra again;}" ::"r"(address()),
        "r"(parity)
        : "memory");
  }

  // In each phase one whole warp calls copy() a few times, and then end_copies() with their bytes.
  // A copy moves up to 32 runs to shared memory. All sizes are multiples of 16.
#if __CUDA_ARCH__ >= 900
  DEVICE void expect_copies() {
    expect_threads(1);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  DEVICE void copy(std::byte* to, int to_stride, const std::byte* from, std::size_t from_stride,
                   int runs, int bytes) {
    const int run = thread_index() % kWarp;
    if (run >= runs) return;
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
        :
        : "r"(shared_address(to + run * to_stride)), "l"(from + run * from_stride), "r"(bytes),
          "r"(address())
        : "memory");
  }

  DEVICE void end_copies(int bytes) {
    if (thread_index() % kWarp != 0) return;
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address()), "r"(bytes)
                 : "memory");
  }
#else
  DEVICE void expect_copies() { expect_threads(kWarp); }

  DEVICE void copy(std::byte* to, int to_stride, const std::byte* from, std::size_t from_stride,
                   int runs, int bytes) {
    ROLLED for (int at = thread_index() % kWarp * 16; at < bytes; at += kWarp * 16) {
      for (int run = 0; run < runs; ++run) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                     :
                     : "r"(shared_address(to + run * to_stride + at)),
                       "l"(from + run * from_stride + at)
                     : "memory");
      }
    }
  }

  DEVICE void end_copies(int /*bytes*/) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(address()) : "memory");
  }
#endif

 private:
  DEVICE static unsigned shared_address(const void* at) { return __cvta_generic_to_shared(at); }
  DEVICE unsigned address() const { return shared_address(&state_); }

  std::uint64_t state_;
};

template <auto kKernel, typename Job>
const void* entry_point() {
  return reinterpret_cast<const void*>(kKernel);
}

}  // namespace tandem::cuda

#endif
