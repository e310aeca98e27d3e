#pragma once

// On the CPU, a back end's memory is the host's own.

#include <span>

#include "ops/tensor.h"

namespace tandem {

template <typename T>
T* on_host(Address<T> address) {
  return reinterpret_cast<T*>(address.value);  // NOLINT(performance-no-int-to-ptr)
}

inline HostTensor on_host(const Tensor& x) {
  return {on_host(x.data), x.rows, x.columns, x.stride};
}

inline std::span<const float> on_host(const Vector& vector) {
  return {on_host(vector.data), static_cast<std::size_t>(vector.size)};
}

template <typename T>
Address<T> address_of(T* pointer) {
  return {reinterpret_cast<std::uintptr_t>(pointer)};
}

inline Vector as_vector(std::span<const float> values) {
  return {address_of(values.data()), static_cast<int>(values.size())};
}

inline Activations allocate_activations(Arena& arena, int rows, int columns,
                                        ActivationFormat format) {
  const std::size_t stride = Activations::row_bytes(columns, format);
  return {address_of(arena.allocate<std::byte>(rows * stride).data()), rows, columns, format,
          stride};
}

}  // namespace tandem
