#include "cluster/rank/plan_measurements.h"

#include "cluster/ring/links.h"

namespace tandem {
namespace {

// It is times that add up.
KernelRates harmonic_mean(std::span<const KernelRates> samples) {
  KernelRates mean;
  for (const auto rate : kKernelRates) {
    double seconds = 0;
    for (const KernelRates& sample : samples) seconds += 1 / (sample.*rate);
    mean.*rate = static_cast<double>(samples.size()) / seconds;
  }
  return mean;
}

}  // namespace

KernelRates measure_for_plan(Rank& rank, RankFacts& own) {
  // A shared machine's speed swings from one second to the next. Toy models are not worth the wait.
  constexpr int kRounds = 8;
  constexpr std::int64_t kToyParameters = 10'000'000;
  const bool is_toy = ModelCost(rank.blueprint().profile).parameters() < kToyParameters;
  Network& network = rank.ring().network();
  own.links = measure_links(network);
  if (is_toy) return own.rates;

  const bool measures_alone = network.rank() == 0 && network.neighbours().count > 1;
  std::vector<KernelRates> together;
  std::vector<KernelRates> alone;
  for (int round = 0; round < kRounds; ++round) {
    network.wait_for_all();
    together.push_back(rank.measure_cpu().rates);
    network.wait_for_all();
    alone.push_back(measures_alone ? rank.measure_cpu().rates : together.back());
  }
  own.rates = harmonic_mean(together);
  return harmonic_mean(alone);
}

}  // namespace tandem
