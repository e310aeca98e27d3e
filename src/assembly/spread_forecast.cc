#include "assembly/spread_forecast.h"

#include <algorithm>

namespace tandem {
namespace {

class Timetable {
 public:
  Timetable(const Blueprint& blueprint, const Spread& spread, const Link& link)
      : blueprint_(blueprint), spread_(spread), link_(link) {}

  int stages() const { return spread_.layout.stages; }

  // With its all-gathers, which nothing overlaps.
  double in_stage(int stage, const SampleStep& step) const {
    const LayerRange layers = spread_.layers_of(stage);
    const double seconds = stage_seconds(blueprint_, spread_, stage, layers, step);
    if (members(step) == 1) return seconds;
    const double row_bytes =
        static_cast<double>(ModelCost(blueprint_.profile, {layers}).exchanged_bytes());
    const double share = row_bytes * step.rows() / members(step) / layers.size();
    return seconds + layers.size() * (members(step) - 1) * link_.seconds(share);
  }

  double between_stages(const SampleStep& step) const {
    if (stages() == 1) return 0;
    return link_.seconds(4.0 * blueprint_.spec.row_size() * step.rows() / members(step));
  }

  // A stream's next step starts when its last has been round the ring, or when the slowest stage
  // has served all other groups.
  double streams_rate(int streams) const {
    const int groups = std::min(streams, stages());
    const SampleStep step{.streams = divide_up(streams, groups),
                          .position = SpreadForecast::kStreamPosition};
    double round = 0;
    double slowest = 0;
    for (int stage = 0; stage < stages(); ++stage) {
      round += in_stage(stage, step) + between_stages(step);
      slowest = std::max({slowest, in_stage(stage, step), between_stages(step)});
    }
    return streams / std::max(round, groups * slowest);
  }

  double prefill_rate() const {
    constexpr int kTokens = SpreadForecast::kPromptTokens;
    const SchedulerOptions steps = plan_steps(blueprint_);
    const CostModel costs = spread_costs(blueprint_, spread_);
    const double limit = steps.prompts_only.limit(costs.least_seconds(), costs);
    std::vector<double> free_at(stages());
    std::vector<double> link_free_at(stages());
    for (RowRun run{.first_read = kTokens - 1}; run.position < kTokens; run.position += run.rows) {
      run.rows = std::min(steps.max_prefill_rows, kTokens - run.position);
      run.rows = std::max(1, costs.rows_within(limit, {}, run));
      double arrival = 0;
      for (int stage = 0; stage < stages(); ++stage) {
        free_at[stage] = std::max(free_at[stage], arrival) + in_stage(stage, {run});
        arrival = link_free_at[stage] =
            std::max(link_free_at[stage], free_at[stage]) + between_stages({run});
      }
    }
    return kTokens / free_at.back();
  }

 private:
  int members(const SampleStep& step) const {
    return step.rows() >= blueprint_.options.layout.least_dealt_rows ? spread_.layout.group_size
                                                                     : 1;
  }

  const Blueprint& blueprint_;
  const Spread& spread_;
  Link link_;
};

}  // namespace

SpreadForecast forecast_spread(const Blueprint& blueprint, const Spread& spread, const Link& link) {
  const Timetable timetable(blueprint, spread, link);
  return {timetable.prefill_rate(), timetable.streams_rate(1),
          timetable.streams_rate(SpreadForecast::kStreams)};
}

}  // namespace tandem
