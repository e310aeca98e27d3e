#pragma once

#include <vector>

#include "assembly/link.h"
#include "cluster/ring/network.h"

namespace tandem {

// Times the exchanges of a step with each other rank, by rank. All ranks must call it together. It
// takes a tenth of a second for each at 1 Gbit/s.
std::vector<Link> measure_links(Network& network);

}  // namespace tandem
