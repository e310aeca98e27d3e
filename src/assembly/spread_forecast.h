#pragma once

#include "assembly/spread.h"

namespace tandem {

// What a forecast is made for.
struct SampleLoad {
  static constexpr int kStreams = 64;

  int prompt_tokens = 4096;
  int context_tokens = 128;  // of each stream that decodes
};

// What the cost model expects of several ranks, without drafts. Speeds are in tokens a second.
struct SpreadForecast {
  double prefill = 0;
  double decode = 0;
  double streams = 0;
};

SpreadForecast forecast_spread(const Blueprint& blueprint, const Spread& spread,
                               const SampleLoad& load = {});

}  // namespace tandem
