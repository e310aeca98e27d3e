#pragma once

#include <cstdint>
#include <string>

#include "assembly/footprint.h"

namespace tandem {

// Ranks that share memory.
struct Machine {
  struct Rank {
    ModelPart part;
    int threads = 1;
  };

  std::string name;
  std::int64_t memory = 0;
  std::vector<Rank> ranks;
  std::string remedy = "Add hosts, or give a lower --precision or another --layer-split";
  std::int64_t moved_bytes =
      0;  // of weights that it holds for another's layers; negative for that other
  double pool_share = 0.5;  // of its spare memory, by default
};

// How a model will use memory and time.
struct Plan {
  ModelOptions model;
  SchedulerOptions scheduler;
  EngineLimits limits;
  std::int64_t weight_bytes = 0;
  std::int64_t cache_bytes = 0;             // once the pool is full
  std::int64_t state_bytes = 0;             // likewise
  std::vector<std::int64_t> machine_bytes;  // all that each one needs
  std::int64_t paged_bytes = 0;             // of experts, which do not all fit in memory
};

// All but the cache's options, so they need no memory to be known.
SchedulerOptions plan_steps(const Blueprint& blueprint);
// The model's cache groups, if the first has this many pages.
std::vector<CacheGroup> plan_cache(const Blueprint& blueprint, int pages);
// Throws, with a remedy, if the model or the cache that was asked for does not fit in `memory`.
// Experts need not, if a weight cache of `disk_bytes` can hold the model.
Plan make_plan(const Blueprint& blueprint, std::int64_t memory, std::int64_t disk_bytes = 0);
// The same for several, of which the tightest decides. Its bytes are those of all together.
Plan make_plan(const Blueprint& blueprint, std::span<const Machine> machines);
std::string describe_paging(const Plan& plan);

}  // namespace tandem
