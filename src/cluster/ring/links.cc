#include "cluster/ring/links.h"

#include <algorithm>
#include <bit>

#include "base/clock.h"

namespace tandem {
namespace {

// Runs of several, since one rank may be ahead of the other in any single exchange.
double median_exchange_seconds(Network& network, int other, std::size_t bytes, int run) {
  const Bytes sent(bytes);
  Bytes received(bytes);
  const Peers::Transfer transfer{sent, received};
  network.exchange(other, 1, {&transfer, 1});
  std::array<double, 5> times{};
  for (double& seconds : times) {
    const double start = steady_seconds();
    for (int i = 0; i < run; ++i) network.exchange(other, 1, {&transfer, 1});
    seconds = (steady_seconds() - start) / run;
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

std::vector<Link> measure_links(Network& network) {
  constexpr std::size_t kSmall = 64;
  constexpr std::size_t kLarge = 1 << 20;
  std::vector<Link> links(network.size());
  // In each round the ranks pair up anew.
  const auto rounds = static_cast<int>(std::bit_ceil(links.size()));
  for (int round = 1; round < rounds; ++round) {
    const int other = network.rank() ^ round;
    if (other >= network.size()) continue;
    const double latency = median_exchange_seconds(network, other, kSmall, 8);
    const double large = median_exchange_seconds(network, other, kLarge, 2);
    links[other] = {kLarge / std::max(large - latency, large / 2), latency};
  }
  network.take_sent_bytes();
  return links;
}

}  // namespace tandem
