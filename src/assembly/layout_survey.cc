#include "assembly/layout_survey.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace tandem {
namespace {

// Those that are left take over the cores of their idle neighbours.
std::vector<RankFacts> first_ranks(const std::vector<RankFacts>& all, int count,
                                   bool fixed_threads) {
  std::vector used(all.begin(), all.begin() + count);
  if (fixed_threads) return used;
  for (RankFacts& rank : used) {
    const auto sharers = [&](const std::vector<RankFacts>& ranks) {
      return static_cast<double>(std::ranges::count(ranks, rank.machine, &RankFacts::machine));
    };
    for (const auto rate : kKernelRates) {
      if (rate != &KernelRates::loops_per_second) rank.rates.*rate *= sharers(all) / sharers(used);
    }
  }
  return used;
}

}  // namespace

std::string describe_layout(const Layout& layout) {
  std::vector<std::string> flags;
  if (layout.stages > 1 || layout.ranks() == 1)
    flags.push_back(fmt::format("--pipeline {}", layout.stages));
  if (layout.tensor_size > 1)
    flags.push_back(fmt::format("--tensor-parallel {}", layout.tensor_size));
  if (layout.group_size > 1) {
    flags.push_back(fmt::format("--context-parallel {}", layout.group_size));
    if (!layout.shards_cache) flags.emplace_back("--context-parallel-cache replicated");
  }
  return fmt::to_string(fmt::join(flags, " "));
}

LayoutSurvey::LayoutSurvey(Blueprint blueprint, const std::vector<RankFacts>& ranks,
                           const RankFacts& alone, const SampleLoad& load) {
  const auto most_stages = static_cast<int>(smallest_stages(blueprint.spec).size());
  const auto all = static_cast<int>(ranks.size());
  Layout layout{.least_dealt_rows = blueprint.options.layout.least_dealt_rows};
  const bool fixed_threads = blueprint.options.threads.has_value();
  add(blueprint, layout, fixed_threads ? std::vector{alone} : first_ranks(ranks, 1, false), load);
  // Over slow links fewer ranks may be faster.
  for (int count = 2; count < 2 * all; count *= 2) {
    const std::vector used = first_ranks(ranks, std::min(count, all), fixed_threads);
    const auto size = static_cast<int>(used.size());
    for (layout.stages = std::min(size, most_stages); layout.stages > 0; --layout.stages) {
      for (layout.tensor_size = size; layout.tensor_size > 0; --layout.tensor_size) {
        if (size % (layout.stages * layout.tensor_size) != 0) continue;
        layout.group_size = size / layout.stages / layout.tensor_size;
        layout.shards_cache = true;
        add(blueprint, layout, used, load);
        layout.shards_cache = false;
        if (layout.group_size > 1 && blueprint.profile.can_shard_cache())
          add(blueprint, layout, used, load);
      }
    }
  }
}

void LayoutSurvey::add(Blueprint& blueprint, const Layout& layout,
                       const std::vector<RankFacts>& ranks, const SampleLoad& load) {
  blueprint.options.layout = layout;
  const Spread spread = make_spread(blueprint, ranks);
  Candidate& candidate =
      candidates_.emplace_back(Candidate{layout, spread, forecast_spread(blueprint, spread, load)});
  try {
    const EngineLimits limits = make_plan(blueprint, spread.machines()).limits;
    candidate.context = limits.max_total_tokens;
    candidate.kv_cache_tokens = limits.kv_cache_tokens;
  } catch (const Error&) {
    candidate.context = 0;
  }
}

// A later one has more ranks or exchanges, so it must win by more than noise.
const LayoutSurvey::Candidate* LayoutSurvey::best_by(double (*speed)(const SpreadForecast&)) const {
  constexpr double kClearGain = 1.03;
  // No speed makes up for a context shorter than this, if another layout has it.
  constexpr int kWantedContext = 8192;
  const int context =
      std::clamp(std::ranges::max(candidates_, {}, &Candidate::context).context, 1, kWantedContext);
  const Candidate* best = nullptr;
  for (const Candidate& each : candidates_) {
    if (each.context < context) continue;
    if (best == nullptr || speed(each.speeds) > kClearGain * speed(best->speeds)) best = &each;
  }
  return best;
}

const LayoutSurvey::Candidate* LayoutSurvey::best_for_one_stream() const {
  return best_by([](const SpreadForecast& speeds) { return speeds.decode; });
}

const LayoutSurvey::Candidate* LayoutSurvey::best_for_many_streams() const {
  return best_by([](const SpreadForecast& speeds) { return speeds.streams; });
}

const LayoutSurvey::Candidate* LayoutSurvey::best() const {
  return best_by([](const SpreadForecast& speeds) {
    return std::cbrt(speeds.prefill * speeds.decode * speeds.streams);
  });
}

}  // namespace tandem
