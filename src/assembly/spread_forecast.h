#pragma once

#include <limits>

#include "assembly/spread.h"

namespace tandem {

// Between any two ranks.
struct Link {
  double bytes_per_second = std::numeric_limits<double>::infinity();
  double latency = 0;

  static Link ethernet(double gigabits) { return {gigabits * 1e9 / 8, 100e-6}; }
  double seconds(double bytes) const { return latency + bytes / bytes_per_second; }
};

// What the cost model expects of several ranks, without drafts. Speeds are in tokens a second.
struct SpreadForecast {
  static constexpr int kPromptTokens = 4096;
  static constexpr int kStreams = 64;
  static constexpr int kStreamPosition = 128;

  double prefill = 0;
  double decode = 0;
  double streams = 0;
};

SpreadForecast forecast_spread(const Blueprint& blueprint, const Spread& spread, const Link& link);

}  // namespace tandem
