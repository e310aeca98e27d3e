#include "assembly/spread.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>

#include "assembly/checked_gpu.h"
#include "base/error.h"

namespace tandem {
namespace {

constexpr double kImpossible = std::numeric_limits<double>::infinity();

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
      for (const auto rate : kKernelRates)
        rank.rates.*rate += alike(other) ? other.rates.*rate / count : 0;
    }
  }
  return ranks;
}

// The ranks of a stage that have one share of the matrices, each for its own rows.
auto ranks_with(const Spread& spread, int stage, int share) {
  const Layout& layout = spread.layout;
  return std::views::iota(0, layout.group_size) |
         std::views::transform([&, stage, share](int member) -> const RankFacts& {
           return spread.ranks[stage * layout.stage_ranks() + member * layout.tensor_size + share];
         });
}

// Members wait for each other in every layer.
KernelRates slowest_with(const Spread& spread, int stage, int share) {
  KernelRates rates = ranks_with(spread, stage, share).front().rates;
  for (const RankFacts& member : ranks_with(spread, stage, share)) {
    for (const auto rate : kKernelRates) rates.*rate = std::min(rates.*rate, member.rates.*rate);
  }
  return rates;
}

double memory_of(const Spread& spread, const RankFacts& rank) {
  const auto sharers = std::ranges::count(spread.ranks, rank.machine, &RankFacts::machine);
  return static_cast<double>(rank.memory + 1) / static_cast<double>(sharers);
}

// In proportion to size(stage, share). Other shares need other weights from the weight cache, so
// they move in steps that noise seldom reaches.
std::vector<int> shares_by(const Layout& layout, const auto& size) {
  constexpr double kAlike = 0.85;
  constexpr int kSteps = 8;
  std::vector<int> weights;
  for (int stage = 0; stage < layout.stages; ++stage) {
    double most = 0;
    for (int share = 0; share < layout.tensor_size; ++share)
      most = std::max(most, size(stage, share));
    for (int share = 0; share < layout.tensor_size; ++share) {
      const double part = size(stage, share) / most;
      weights.push_back(part > kAlike ? kSteps
                                      : std::max(1, static_cast<int>(std::lround(kSteps * part))));
    }
  }
  return weights;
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

// Of the stage's fullest rank, with a pool of this many pages.
double fullness_of(const Blueprint& blueprint, const Spread& spread, int stage, LayerRange layers,
                   int pages) {
  const Layout& layout = spread.layout;
  const int rows = plan_steps(blueprint).max_rows();
  const std::vector<CacheGroup> cache = plan_cache(blueprint, pages);
  double fullest = 0;
  for (int rank = stage * layout.stage_ranks(); layout.stage_of(rank) == stage; ++rank) {
    const RankFacts& facts = spread.ranks[rank];
    const ModelPart part{layers, rank < layout.tensor_size, layout.tensor_share(rank)};
    const Footprint needed = footprint_of(blueprint, part, rows, facts.threads);
    fullest =
        std::max(fullest, static_cast<double>(needed.bytes(cache)) / memory_of(spread, facts));
  }
  return fullest;
}

int asked_context(const EngineOptions& options) {
  return options.kv_cache_tokens.value_or(options.max_total_tokens.value_or(0));
}

int least_useful_pages(const Blueprint& blueprint) {
  const int asked = asked_context(blueprint.options);
  return divide_up(asked > 0 ? asked : std::min(blueprint.spec.usual_context, kUsefulContext),
                   kPageTokens);
}

std::vector<LayerRange> choose_split(const Blueprint& blueprint, const Spread& spread) {
  const ModelSpec& spec = blueprint.spec;
  const EngineOptions& options = blueprint.options;
  const auto fullness = [&](int stage, LayerRange layers, int pages) {
    if (!can_cut_before(spec, layers.first) || !can_cut_before(spec, layers.end))
      return kImpossible;
    return fullness_of(blueprint, spread, stage, layers, pages);
  };
  const int layers = LayerRange::all(spec).size();
  const int stages = options.layout.stages;
  const int asked = asked_context(options);
  const int least_pages = least_useful_pages(blueprint);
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

// Returns how full that leaves the fullest rank.
double split_layers(const Blueprint& blueprint, Spread& spread) {
  std::vector<int>& split = spread.layout.layer_split = blueprint.options.layout.layer_split;
  if (split.empty()) {
    for (const LayerRange layers : choose_split(blueprint, spread)) split.push_back(layers.size());
  }
  double fullest = 0;
  for (int stage = 0; stage < spread.layout.stages; ++stage) {
    fullest = std::max(fullest, fullness_of(blueprint, spread, stage, spread.layers_of(stage),
                                            least_useful_pages(blueprint)));
  }
  return fullest;
}

}  // namespace

std::vector<Machine> Spread::machines() const {
  std::vector<Machine> machines(ranks.size());
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    Machine& machine = machines[ranks[rank].machine];
    if (machine.ranks.empty()) {
      const bool is_gpu = ranks[rank].is_on_gpu();
      machine = {fmt::format("the {} of rank {}", is_gpu ? "GPU" : "host", rank),
                 ranks[rank].memory};
      if (is_gpu) machine.pool_share = kGpuPoolShare;
    }
    machine.ranks.push_back({part_of(rank), ranks[rank].threads});
  }
  std::erase_if(machines, [](const Machine& machine) { return machine.ranks.empty(); });
  return machines;
}

Link Spread::link_among(int first, int stride, int count) const {
  Link worst;
  for (int i = 0; i < count; ++i) {
    const std::vector<Link>& links = ranks[first + i * stride].links;
    for (int j = 0; j < count && !links.empty(); ++j) {
      if (j != i) worst = Link::worst_of(worst, links[first + j * stride]);
    }
  }
  return worst;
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
  Spread spread{layout, with_even_rates(ranks)};
  if (!layout.tensor_split.empty()) {
    split_layers(blueprint, spread);
    return spread;
  }
  // Shares are for the speed of one stream, which is that of reading weights.
  spread.layout.tensor_split = shares_by(layout, [&](int stage, int share) {
    return slowest_with(spread, stage, share).bytes_per_second;
  });
  const double fullness = split_layers(blueprint, spread);
  if (fullness <= 1 || layout.tensor_size == 1) return spread;
  Spread by_memory = spread;
  by_memory.layout.tensor_split = shares_by(layout, [&](int stage, int share) {
    return std::ranges::min(
        ranks_with(spread, stage, share) |
        std::views::transform([&](const RankFacts& rank) { return memory_of(spread, rank); }));
  });
  return split_layers(blueprint, by_memory) < fullness ? by_memory : spread;
}

double stage_seconds(const Blueprint& blueprint, const Spread& spread, int stage, LayerRange layers,
                     const SampleStep& step) {
  const Layout& layout = spread.layout;
  const int members = step.rows() >= layout.least_dealt_rows ? layout.group_size : 1;
  // The most that one member has of the streams' attention.
  const CacheGroup cache = cache_groups_of(blueprint).front();
  const int pages = step.position / kPageTokens + 1;
  const double busiest = cache.shards > 1 ? 1.0 * cache.count_in(0, pages) / pages : 1.0 / members;
  double slowest = 0;
  for (int share = 0; share < layout.tensor_size; ++share) {
    const ModelProfile& profile =
        blueprint.profile_of(layout.tensor_share(stage * layout.stage_ranks() + share));
    const auto seconds = [&](const ModelPart& part, const KernelRates& rates) {
      const CostModel costs({profile, part}, rates);
      StepWork work = costs.with_streams({}, step.streams, step.position);
      work.attention = {work.attention.bytes * busiest,
                        work.attention.operations * busiest * members};
      return costs.seconds(costs.with(work, step.prompt));
    };
    slowest = std::max(slowest,
                       seconds({layers}, dealt_among(members, slowest_with(spread, stage, share))) +
                           (stage == 0 ? seconds({.ends = true}, spread.ranks[share].rates) : 0));
  }
  return slowest;
}

CostModel spread_costs(const Blueprint& blueprint, const Spread& spread) {
  const Layout& layout = spread.layout;
  KernelRates rates;
  for (const auto rate : kKernelRates) {
    double time = 0;
    for (int stage = 0; stage < layout.stages; ++stage) {
      const std::vector<int> weights = layout.tensor_share(stage * layout.stage_ranks()).weights;
      const double total = std::reduce(weights.begin(), weights.end());
      double slowest = 0;
      for (int share = 0; share < layout.tensor_size; ++share) {
        // Every member runs every loop.
        const double part = rate == &KernelRates::loops_per_second ? 1 : weights[share] / total;
        slowest = std::max(slowest, part / (slowest_with(spread, stage, share).*rate));
      }
      time += layout.layer_split[stage] * slowest;
    }
    rates.*rate = blueprint.profile.layers() / time;
  }
  return {ModelCost(blueprint.profile), dealt_among(layout.group_size, rates)};
}

}  // namespace tandem
