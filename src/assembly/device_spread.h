#pragma once

#include "assembly/spread.h"

namespace tandem {

struct GpuFacts {
  int index = 0;  // on its host
  std::string name;
  bool demanded = false;  // by --device, so the CPU cannot take its place
  std::int64_t free_bytes = 0;
  KernelRates rates;
};

// What a rank could run on.
struct RankOffer {
  RankFacts cpu;
  std::optional<GpuFacts> gpu;
};

// As make_spread, with each rank on its GPU. While those cannot hold the model and a useful
// context, the smallest that is not demanded gives way to its CPU.
Spread spread_over_devices(const Blueprint& blueprint, std::vector<RankOffer> offers);

}  // namespace tandem
