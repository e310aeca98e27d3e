#pragma once

#include "api/json_writer.h"
#include "assembly/spread_forecast.h"
#include "cli/commands.h"

namespace tandem {

// What `tandem plan` says of several ranks.
class RankPlan {
 public:
  // Starts the ranks, which measure their hosts and load nothing.
  RankPlan(const ModelFlags& flags, const FoundModel& found, const Blueprint& blueprint);
  // Imagines a host like `each` for every rank.
  RankPlan(const Blueprint& blueprint, const RankFacts& each, double gigabits);

  const Outline& outline() const { return outline_; }
  void print() const;
  void write(JsonWriter& json) const;

 private:
  void estimate(const Blueprint& blueprint);

  Outline outline_;
  std::optional<double> gigabits_;
  std::vector<Footprint> needs_;  // by rank
  SpreadForecast forecast_;
  SpreadForecast alone_;  // of rank 0, if it had the memory
};

}  // namespace tandem
