#pragma once

#include <string>
#include <vector>

#include "assembly/spread_forecast.h"

namespace tandem {

// The flags that ask for it.
std::string describe_layout(const Layout& layout);

// Every layout that some ranks could take, and what each would reach.
class LayoutSurvey {
 public:
  struct Candidate {
    Layout layout;  // without its splits
    Spread spread;
    SpreadForecast speeds;
    int context = 0;  // none if the model does not fit
    std::int64_t kv_cache_tokens = 0;
  };

  // `alone` is rank 0 while the others are idle. Layouts with fewer ranks take the first ones.
  LayoutSurvey(Blueprint blueprint, const std::vector<RankFacts>& ranks, const RankFacts& alone,
               const SampleLoad& load = {});

  // The first is that of one rank.
  const std::vector<Candidate>& candidates() const { return candidates_; }
  // These are null if the model fits in none.
  const Candidate* best_for_one_stream() const;
  const Candidate* best_for_many_streams() const;
  // By the product of its three speeds.
  const Candidate* best() const;

 private:
  void add(Blueprint& blueprint, const Layout& layout, const std::vector<RankFacts>& ranks,
           const SampleLoad& load);
  const Candidate* best_by(double (*speed)(const SpreadForecast&)) const;

  std::vector<Candidate> candidates_;
};

}  // namespace tandem
