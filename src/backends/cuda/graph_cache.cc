#include "backends/cuda/graph_cache.h"

#include <algorithm>
#include <cstring>

namespace tandem::cuda {
namespace {

// Fewer launches are as quick without a graph.
constexpr std::size_t kFewestLaunches = 4;
// Making a graph takes about as long as a step, so a batch first has to show that it comes back.
constexpr int kRunsBeforeCapture = 2;
// Of all entries together, since a model whose experts are on the CPU makes many short batches.
constexpr std::size_t kMostKeptLaunches = 1 << 15;

}  // namespace

GraphCache::~GraphCache() {
  for (const Entry& entry : entries_) {
    if (entry.graph) driver_.discard(*entry.graph);
  }
}

bool GraphCache::run(std::span<const Launch> launches) {
  if (launches.size() >= kFewestLaunches) {
    Entry& entry = find(launches);
    entry.last_use = ++uses_;
    if (entry.graph) {
      driver_.replay(*entry.graph);
      return true;
    }
    // The device works on the launches while the host makes their graph.
    driver_.launch(launches);
    if (++entry.runs == kRunsBeforeCapture) entry.graph = driver_.capture(launches);
    return false;
  }
  driver_.launch(launches);
  return false;
}

GraphCache::Entry& GraphCache::find(std::span<const Launch> launches) {
  static_assert(std::has_unique_object_representations_v<Launch>);
  std::size_t kept = 0;
  for (Entry& entry : entries_) {
    if (entry.launches.size() == launches.size() &&
        std::memcmp(entry.launches.data(), launches.data(), launches.size_bytes()) == 0) {
      return entry;
    }
    kept += entry.launches.capacity();
  }
  Entry& entry = kept < kMostKeptLaunches
                     ? entries_.emplace_back()
                     : *std::ranges::min_element(entries_, {}, &Entry::last_use);
  if (entry.graph) driver_.discard(*entry.graph);
  entry.graph.reset();
  entry.runs = 0;
  entry.launches.assign(launches.begin(), launches.end());
  return entry;
}

}  // namespace tandem::cuda
