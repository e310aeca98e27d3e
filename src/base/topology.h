#pragma once

// The cores in the calling thread's affinity mask, and their NUMA nodes.

#include <memory>

#include "base/thread_placement.h"

namespace tandem {

// Physical ones.
int allowed_cores();
// Keeps the calling thread, and those that it starts, to one of `shares` equal parts of those
// cores. Does nothing unless each part has `least_cores`.
void take_share_of_cores(int index, int shares, int least_cores);
// Deals threads to the nodes in proportion to their allowed cores.
std::shared_ptr<const ThreadPlacement> place_threads(int threads);

}  // namespace tandem
