#pragma once

// From the handles of ops/ to the arguments of kernels.

#include "backends/cuda/jobs.h"
#include "ops/paged_cache.h"

namespace tandem::cuda {

template <typename T>
T* on_device(Address<T> address) {
  return reinterpret_cast<T*>(address.value);  // NOLINT(performance-no-int-to-ptr)
}

inline Rows on_device(const Tensor& x) { return {on_device(x.data), x.stride}; }
inline Inputs on_device(const Activations& x) { return {on_device(x.data), x.stride, x.format}; }

inline const float* on_device(const Vector& vector) {
  return vector.size > 0 ? on_device(vector.data) : nullptr;
}

inline NormWeights on_device(const RmsNorm& norm) {
  return {on_device(norm.weights), norm.epsilon};
}

inline Cache on_device(const PagedCache& cache) {
  return {on_device(cache.data),
          cache.page_stride,
          static_cast<int>(cache.head_bytes()),
          cache.type,
          cache.shape.cache_heads,
          cache.shape.head_size,
          cache.shape.latent_size > 0};
}

// Of kRowThreads, with a thread for each of `threads`, or a warp for each of `warps`.
constexpr int blocks_for(int threads) { return divide_up(threads, kRowThreads); }
constexpr int blocks_for_warps(int warps) { return blocks_for(warps * kWarp); }

}  // namespace tandem::cuda
