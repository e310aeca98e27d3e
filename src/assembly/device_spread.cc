#include "assembly/device_spread.h"

#include <algorithm>
#include <limits>

#include "assembly/checked_gpu.h"
#include "base/error.h"
#include "base/log.h"

namespace tandem {
namespace {

bool share_a_device(const RankOffer& a, const RankOffer& b) {
  const auto index_of = [](const RankOffer& offer) { return offer.gpu ? offer.gpu->index : -1; };
  return a.cpu.machine == b.cpu.machine && index_of(a) == index_of(b);
}

// Each GPU is a machine of its own, with the number of its first rank.
RankFacts facts_on_device(const RankOffer& own, std::span<const RankOffer> offers,
                          const DeviceChoice& choice) {
  const auto is_sharer = [&](const RankOffer& other) { return share_a_device(own, other); };
  RankFacts facts = own.cpu;
  facts.machine = static_cast<int>(std::ranges::find_if(offers, is_sharer) - offers.begin());
  if (!own.gpu) return facts;
  // Only the last to look has seen what the others' contexts take.
  std::int64_t free_bytes = own.gpu->free_bytes;
  int sharers = 0;
  for (const RankOffer& other : offers) {
    if (!other.gpu || !is_sharer(other)) continue;
    free_bytes = std::min(free_bytes, other.gpu->free_bytes);
    ++sharers;
  }
  facts.memory = usable_gpu_memory(choice, free_bytes, sharers);
  facts.rates = own.gpu->rates;
  facts.device = fmt::format("cuda:{}", own.gpu->index);
  facts.gpu_name = own.gpu->name;
  return facts;
}

struct Candidate {
  Spread spread;
  int context = 0;  // none if the model does not fit
  std::string shortfall;
};

Candidate try_devices(const Blueprint& blueprint, std::span<const RankOffer> offers) {
  std::vector<RankFacts> ranks;
  for (const RankOffer& offer : offers)
    ranks.push_back(facts_on_device(offer, offers, blueprint.options.device));
  Candidate candidate{make_spread(blueprint, ranks)};
  try {
    candidate.context = make_plan(blueprint, candidate.spread.machines()).limits.longest_context();
    candidate.shortfall = fmt::format("the context would be of {} tokens", candidate.context);
  } catch (const Error& error) {
    candidate.shortfall = error.what();
  }
  return candidate;
}

// Returns false if none may give way.
bool drop_smallest_gpu(std::span<RankOffer> offers) {
  constexpr auto kKept = std::numeric_limits<std::int64_t>::max();
  const auto size_of = [](const RankOffer& offer) {
    return offer.gpu && !offer.gpu->demanded ? offer.gpu->free_bytes : kKept;
  };
  RankOffer& smallest = *std::ranges::min_element(offers, {}, size_of);
  if (size_of(smallest) == kKept) return false;
  smallest.gpu.reset();
  return true;
}

int useful_gpu_context(const Blueprint& blueprint) {
  const EngineOptions& options = blueprint.options;
  if (options.kept_limits) return options.kept_limits->longest_context();
  return options.max_total_tokens.value_or(
      std::min(blueprint.spec.usual_context, kUsefulGpuContext));
}

}  // namespace

Spread spread_over_devices(const Blueprint& blueprint, std::vector<RankOffer> offers) {
  const Candidate on_gpus = try_devices(blueprint, offers);
  Candidate best = on_gpus;
  while (best.context < useful_gpu_context(blueprint) && drop_smallest_gpu(offers)) {
    Candidate next = try_devices(blueprint, offers);
    if (next.context > best.context) best = std::move(next);
  }
  for (std::size_t rank = 0; rank < offers.size(); ++rank) {
    if (on_gpus.spread.ranks[rank].is_on_gpu() && !best.spread.ranks[rank].is_on_gpu()) {
      log_warning("rank {} takes the CPU, since the GPUs are too small: {}", rank,
                  on_gpus.shortfall);
    }
  }
  return best.spread;
}

}  // namespace tandem
