#pragma once

#include <concepts>
#include <type_traits>

namespace tandem {

template <std::integral T>
[[gnu::always_inline]] constexpr T divide_up(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <std::integral T>
[[gnu::always_inline]] constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return divide_up(value, multiple) * multiple;
}

}  // namespace tandem
