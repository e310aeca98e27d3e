#pragma once

// The cores in the calling thread's affinity mask, their NUMA nodes and their kinds.

#include <memory>
#include <string>

#include "base/thread_placement.h"

namespace tandem {

struct ProcessorSummary {
  std::string name;
  int cores = 0;  // physical ones
  int numa_nodes = 0;
};

ProcessorSummary summarize_processor();
// Physical ones, without a hybrid processor's low-power cores.
int allowed_cores();
// Keeps the calling thread, and those that it starts, to one of `shares` equal parts of those
// cores. Does nothing unless each part has `least_cores`.
void take_share_of_cores(int index, int shares, int least_cores);
// Deals threads to the nodes in proportion to their allowed cores. On a single node with several
// kinds of cores, it fills the fastest kind first.
std::shared_ptr<const ThreadPlacement> place_threads(int threads);

}  // namespace tandem
