#include "engine/forecast.h"

#include <limits>

namespace tandem {
namespace {

constexpr int kNoRowRead = std::numeric_limits<int>::max();

Forecast::Budget budget_for(const CostModel& costs, const TimeTarget& target, const StepWork& work,
                            const RowRun& prompt) {
  RowRun run = prompt;
  run.rows =
      std::max(1, costs.rows_within(target.limit(costs.least_seconds(), costs), work, prompt));
  return {run.rows, costs.seconds(costs.with(work, run))};
}

}  // namespace

Forecast make_forecast(const CostModel& costs, const SchedulerOptions& options) {
  const RowRun long_prompt{0, options.max_prefill_rows, kNoRowRead};
  double prefill_seconds = 0;
  for (int position = 0; position < Forecast::kPromptTokens;) {
    const int rows = std::min(options.max_prefill_rows, Forecast::kPromptTokens - position);
    const auto step =
        budget_for(costs, options.prompts_only, {}, {position, rows, Forecast::kPromptTokens - 1});
    position += step.tokens;
    prefill_seconds += step.seconds;
  }
  return {budget_for(costs, options.prompts_only, {}, long_prompt),
          budget_for(costs, options.streaming, costs.with({}, {.rows = 1}), long_prompt),
          Forecast::kPromptTokens / prefill_seconds, 1 / costs.least_seconds()};
}

}  // namespace tandem
