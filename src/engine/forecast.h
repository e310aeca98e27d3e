#pragma once

#include "engine/cost_model.h"
#include "engine/scheduler.h"

namespace tandem {

// What the scheduler is expected to do at the start of a context. Speeds are in tokens a second.
struct Forecast {
  static constexpr int kPromptTokens = 512;

  // The prompt tokens in one step, and the time that it is filled to.
  struct Budget {
    int tokens = 0;
    double seconds = 0;
  };

  Budget prompts_only;
  Budget beside_a_stream;
  double prefill = 0;  // of kPromptTokens
  double decode = 0;
};

Forecast make_forecast(const CostModel& costs, const SchedulerOptions& options);

}  // namespace tandem
