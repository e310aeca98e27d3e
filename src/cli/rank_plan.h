#pragma once

#include "api/json_writer.h"
#include "cli/commands.h"
#include "engine/spread_forecast.h"

namespace tandem {

// What `tandem plan` says of several ranks.
class RankPlan {
 public:
  // Starts the ranks, which measure their hosts and load nothing.
  RankPlan(const ModelFlags& flags, const FoundModel& found, const ModelSpec& spec);
  // Imagines a host like `each` for every rank.
  RankPlan(const EngineOptions& options, const ModelSpec& spec, const RankFacts& each,
           double gigabits);

  const Outline& outline() const { return outline_; }
  void print() const;
  void write(JsonWriter& json) const;

 private:
  void estimate(const ModelSpec& spec, const EngineOptions& options);

  Outline outline_;
  std::optional<double> gigabits_;
  std::vector<Footprint> needs_;  // by rank
  SpreadForecast forecast_;
  SpreadForecast alone_;  // of rank 0, if it had the memory
};

}  // namespace tandem
