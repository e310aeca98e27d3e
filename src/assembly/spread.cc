#include "assembly/spread.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "base/error.h"

namespace tandem {
namespace {

constexpr double kImpossible = std::numeric_limits<double>::infinity();
constexpr std::array kRates = {
    &KernelRates::bytes_per_second, &KernelRates::matrix_operations_per_second,
    &KernelRates::attention_operations_per_second, &KernelRates::loops_per_second};

// The head works only for decoding rows, so no split is best for every load. This one has four
// prompt tokens for each that is generated.
constexpr SampleStep kUsualStep{{512, 128, std::numeric_limits<int>::max()}, 32, 512};

// Unless a flag asks for more, a split gives up speed for no longer context than the first of
// these, and is content with the second.
constexpr int kWishedContext = 32768;
constexpr int kUsefulContext = 4096;

// Ranks with the same share of one machine differ only by noise.
std::vector<RankFacts> with_even_rates(const std::vector<RankFacts>& measured) {
  std::vector<RankFacts> ranks = measured;
  for (RankFacts& rank : ranks) {
    const auto alike = [&](const RankFacts& other) {
      return other.machine == rank.machine && other.threads == rank.threads;
    };
    const auto count = static_cast<double>(std::ranges::count_if(measured, alike));
    rank.rates = {};
    for (const RankFacts& other : measured) {
      for (const auto rate : kRates)
        rank.rates.*rate += alike(other) ? other.rates.*rate / count : 0;
    }
  }
  return ranks;
}

// Members wait for each other in every layer.
KernelRates slowest_of_group(const Spread& spread, int stage) {
  const auto members =
      std::span(spread.ranks).subspan(stage * spread.group_size, spread.group_size);
  KernelRates rates = members.front().rates;
  for (const RankFacts& member : members) {
    for (const auto rate : kRates) rates.*rate = std::min(rates.*rate, member.rates.*rate);
  }
  return rates;
}

// Each member reads all weights, but computes only its rows.
KernelRates dealt_among(int members, KernelRates rates) {
  rates.matrix_operations_per_second *= members;
  rates.attention_operations_per_second *= members;
  return rates;
}

// The split whose worst stage is the least bad, or nothing if all are impossible.
std::vector<LayerRange> least_worst_split(int layers, int stages, const auto& badness) {
  struct Best {
    double worst = kImpossible;
    int first = 0;  // of the last stage
  };
  // By the number of stages, and then the layer at which they end.
  std::vector best(stages + 1, std::vector<Best>(layers + 1));
  best[0][0].worst = 0;
  for (int stage = 0; stage < stages; ++stage) {
    for (int end = stage + 1 == stages ? layers : 1; end <= layers; ++end) {
      Best& here = best[stage + 1][end];
      for (int first = end - 1; first >= 0; --first) {
        if (best[stage][first].worst >= here.worst) continue;
        const double worst =
            std::max(best[stage][first].worst, badness(stage, LayerRange{first, end}));
        if (worst < here.worst) here = {worst, first};
      }
    }
  }
  if (best[stages][layers].worst == kImpossible) return {};
  std::vector<LayerRange> split(stages);
  for (int stage = stages, end = layers; stage > 0; end = split[--stage].first) {
    split[stage - 1] = {best[stage][end].first, end};
  }
  return split;
}

std::vector<LayerRange> choose_split(const Blueprint& blueprint, const Spread& spread) {
  const ModelSpec& spec = blueprint.spec;
  const EngineOptions& options = blueprint.options;
  const int rows = plan_steps(blueprint).max_rows();
  const auto fullness = [&](int stage, LayerRange layers, int pages) {
    const std::vector<CacheGroup> cache = plan_cache(blueprint, pages);
    if (!can_cut_before(spec, layers.first) || !can_cut_before(spec, layers.end))
      return kImpossible;
    double fullest = 0;
    for (int rank = stage * spread.group_size; rank < (stage + 1) * spread.group_size; ++rank) {
      const RankFacts& facts = spread.ranks[rank];
      const Footprint needed = footprint_of(blueprint, {layers, rank == 0}, rows, facts.threads);
      const std::int64_t sharers =
          std::ranges::count(spread.ranks, facts.machine, &RankFacts::machine);
      fullest = std::max(fullest, static_cast<double>(sharers * needed.bytes(cache)) /
                                      static_cast<double>(facts.memory + 1));
    }
    return fullest;
  };
  const int layers = LayerRange::all(spec).size();
  const int stages = options.layout.stages;
  const int asked = options.kv_cache_tokens.value_or(options.max_total_tokens.value_or(0));
  const int least_pages =
      divide_up(asked > 0 ? asked : std::min(spec.usual_context, kUsefulContext), kPageTokens);
  // By default the pool gets half of what is spare, and the context is what that holds.
  const int wished_pages =
      asked > 0 ? least_pages
                : 2 * divide_up(std::min(spec.usual_context, kWishedContext), kPageTokens);
  for (int pages = wished_pages; pages >= least_pages; pages /= 2) {
    const auto fastest = least_worst_split(layers, stages, [&](int stage, LayerRange range) {
      return fullness(stage, range, pages) > 1
                 ? kImpossible
                 : stage_seconds(blueprint, spread, stage, range, kUsualStep);
    });
    if (!fastest.empty()) return fastest;
  }
  return least_worst_split(layers, stages, [&](int stage, LayerRange range) {
    return fullness(stage, range, least_pages);
  });
}

}  // namespace

std::vector<Machine> Spread::machines() const {
  std::vector<Machine> machines(ranks.size());
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    Machine& machine = machines[ranks[rank].machine];
    if (machine.ranks.empty())
      machine = {fmt::format("the host of rank {}", rank), ranks[rank].memory};
    machine.ranks.push_back({part_of(rank), ranks[rank].threads});
  }
  std::erase_if(machines, [](const Machine& machine) { return machine.ranks.empty(); });
  return machines;
}

void check_layout(const ModelSpec& spec, const Layout& layout) {
  const int layers = LayerRange::all(spec).size();
  if (layout.stages > layers) {
    fail("a pipeline of {} stages needs as many layers, but the model has {}. Lower --pipeline",
         layout.stages, layers);
  }
  const auto refuse_cut = [&](const std::string& remedy) {
    fail("layers {} to {} of this model must lie in one stage, since they {}. {}",
         spec.inseparable.first, spec.inseparable.end - 1,
         spec.passes > 1 ? "are looped" : "share caches", remedy);
  };
  if (const auto most = std::ssize(smallest_stages(spec)); layout.stages > most)
    refuse_cut(fmt::format("Lower --pipeline to {}", most));
  for (int end = 0; const int count : layout.layer_split) {
    end += count;
    if (!can_cut_before(spec, end)) refuse_cut("Change --layer-split");
  }
  const int given = std::reduce(layout.layer_split.begin(), layout.layer_split.end());
  if (!layout.layer_split.empty() && given != layers) {
    fail(
        "--layer-split adds up to {} layers, but the model has {}. Give each stage's number of "
        "layers",
        given, layers);
  }
}

Spread make_spread(const Blueprint& blueprint, const std::vector<RankFacts>& ranks) {
  const Layout& layout = blueprint.options.layout;
  check_layout(blueprint.spec, layout);
  Spread spread{layout.group_size, with_even_rates(ranks)};
  for (int first = 0; const int count : layout.layer_split) {
    spread.stages.push_back({first, first + count});
    first += count;
  }
  if (spread.stages.empty()) spread.stages = choose_split(blueprint, spread);
  return spread;
}

double stage_seconds(const Blueprint& blueprint, const Spread& spread, int stage, LayerRange layers,
                     const SampleStep& step) {
  const auto seconds = [&](const ModelPart& part, const KernelRates& rates) {
    const CostModel costs({blueprint.profile, part}, rates);
    return costs.seconds(
        costs.with_streams(costs.with({}, step.prompt), step.streams, step.position));
  };
  const int members =
      step.rows() >= blueprint.options.layout.least_dealt_rows ? spread.group_size : 1;
  return seconds({layers}, dealt_among(members, slowest_of_group(spread, stage))) +
         (stage == 0 ? seconds({.ends = true}, spread.ranks.front().rates) : 0);
}

CostModel spread_costs(const Blueprint& blueprint, const Spread& spread) {
  KernelRates rates;
  for (const auto rate : kRates) {
    double time = 0;
    for (int stage = 0; stage < std::ssize(spread.stages); ++stage) {
      time += spread.stages[stage].size() / (slowest_of_group(spread, stage).*rate);
    }
    rates.*rate = blueprint.profile.layers() / time;
  }
  return {ModelCost(blueprint.profile), dealt_among(spread.group_size, rates)};
}

}  // namespace tandem
