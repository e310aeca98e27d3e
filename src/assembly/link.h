#pragma once

#include <algorithm>
#include <limits>

namespace tandem {

// Between two ranks, while both send.
struct Link {
  double bytes_per_second = std::numeric_limits<double>::infinity();  // in each direction
  double latency = 0;

  static Link ethernet(double gigabits) { return {gigabits * 1e9 / 8, 100e-6}; }
  static Link worst_of(const Link& a, const Link& b) {
    return {std::min(a.bytes_per_second, b.bytes_per_second), std::max(a.latency, b.latency)};
  }
  double seconds(double bytes, double exchanges = 1) const {
    return exchanges * latency + bytes / bytes_per_second;
  }
};

}  // namespace tandem
