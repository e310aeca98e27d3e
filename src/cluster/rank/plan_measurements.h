#pragma once

#include "cluster/rank/rank.h"

namespace tandem {

// A plan is worth more measuring than a start. Adds the links to `own`, and steadies its rates. All
// ranks must call it together. To rank 0 it returns the rates while its neighbours are idle, since
// they share the memory's bandwidth.
KernelRates measure_for_plan(Rank& rank, RankFacts& own);

}  // namespace tandem
