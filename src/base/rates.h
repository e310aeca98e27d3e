#pragma once

#include <algorithm>
#include <array>

#include "base/clock.h"

namespace tandem {

// run(size) does some work and returns how much. The size doubles until that takes long enough to
// time, which bounds the whole on a slow machine.
template <typename Run>
double median_rate(int largest_size, const Run& run) {
  constexpr double kLongEnoughSeconds = 0.008;
  double seconds = 0;
  const auto rate_at = [&](int size) {
    const double start = steady_seconds();
    const double work = run(size);
    seconds = steady_seconds() - start;
    return work / std::max(seconds, 1e-9);
  };
  int size = 1;
  rate_at(size);  // wakes the threads
  while (rate_at(size), seconds < kLongEnoughSeconds && size < largest_size) {
    size = std::min(2 * size, largest_size);
  }
  std::array<double, 7> rates{};
  std::ranges::generate(rates, [&] { return rate_at(size); });
  std::ranges::sort(rates);
  return rates[rates.size() / 2];
}

}  // namespace tandem
