#pragma once

#include "api/json_writer.h"
#include "assembly/layout_survey.h"
#include "cli/commands.h"

namespace tandem {

// What `tandem plan` says of several ranks.
class RankPlan {
 public:
  // Starts the ranks, which measure their hosts and links, and load nothing.
  RankPlan(const ModelFlags& flags, const FoundModel& found, const Blueprint& blueprint,
           const SampleLoad& load);
  // Imagines a host like `each` for every rank.
  RankPlan(const Blueprint& blueprint, const RankFacts& each, double gigabits,
           const SampleLoad& load);

  const Outline& outline() const { return outline_; }
  void print() const;
  void write(JsonWriter& json) const;

 private:
  RankPlan(Blueprint blueprint, Outline measured, std::optional<LayoutGoal> goal,
           const SampleLoad& load);

  Link slowest_link() const {
    return outline_.spread.link_among(0, 1, outline_.spread.layout.ranks());
  }
  void print_ranks() const;
  void print_survey() const;

  SampleLoad load_;
  LayoutSurvey survey_;
  Outline outline_;
  std::vector<Footprint> needs_;  // by rank
  SpreadForecast forecast_;
  SpreadForecast alone_;  // of rank 0 with its own threads, if it had the memory
};

}  // namespace tandem
