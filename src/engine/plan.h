#pragma once

#include <cstdint>
#include <optional>

#include "draft/spec.h"
#include "engine/engine.h"
#include "engine/scheduler.h"
#include "kernels/cpu.h"
#include "model/part.h"
#include "model/trunk.h"

namespace tandem {

// How the work is spread over ranks, which count through each stage's group in turn.
struct Layout {
  int stages = 1;
  int group_size = 1;
  int least_dealt_rows = 32;
  std::vector<int> layer_split;  // each stage's number of layers; measured if empty

  int ranks() const { return stages * group_size; }
};

// What the user asked for. What is left out follows from the model and the machine.
struct EngineOptions {
  Precision precision = Precision::kInt8;
  std::optional<Isa> isa;
  std::optional<int> threads;
  std::optional<int> max_total_tokens;
  std::optional<int> kv_cache_tokens;
  std::optional<int> max_batch_prefill_tokens;
  std::optional<double> max_step_ms;
  std::optional<int> max_batch_size;
  std::optional<int> max_snapshots;
  bool prefix_cache = true;
  RopeOverride rope;
  std::vector<AdapterSource> adapters;
  DraftOptions draft;
  Layout layout;
  // The contexts of an earlier start, which open requests rely on. They shrink only if they must.
  std::optional<EngineLimits> kept_limits;

  SpecOptions spec_options() const { return {max_total_tokens, rope, adapters}; }
};

int thread_count(const EngineOptions& options);
Cpu make_cpu(const EngineOptions& options);

// The memory that a rank needs, or several.
struct Footprint {
  std::int64_t weight_bytes = 0;
  std::int64_t working_bytes = 0;
  std::int64_t page_bytes = 0;
  std::int64_t state_bytes = 0;  // of one recurrent state

  std::int64_t bytes(std::int64_t pages, int states) const {
    return weight_bytes + working_bytes + pages * page_bytes + states * state_bytes;
  }
  Footprint& operator+=(const Footprint& other) {
    weight_bytes += other.weight_bytes;
    working_bytes += other.working_bytes;
    page_bytes += other.page_bytes;
    state_bytes += other.state_bytes;
    return *this;
  }
};

Footprint footprint_of(const ModelSpec& spec, const EngineOptions& options,
                       const std::optional<DrafterSpec>& drafter, const ModelPart& part,
                       int threads);

// Ranks that share memory.
struct Machine {
  struct Rank {
    ModelPart part;
    int threads = 1;
  };

  std::string name;
  std::int64_t memory = 0;
  std::vector<Rank> ranks;
};

// How a model will use memory and time.
struct Plan {
  ModelOptions model;
  SchedulerOptions scheduler;
  EngineLimits limits;
  std::optional<DrafterSpec> drafter;
  std::int64_t weight_bytes = 0;
  std::int64_t cache_bytes = 0;  // once the pool is full
  std::int64_t state_bytes = 0;  // likewise
};

// The weights, and what it takes to run them without a KV cache.
std::int64_t least_memory(const ModelSpec& spec, Precision precision);
// All but the cache's options, so they need no memory to be known.
SchedulerOptions plan_steps(const EngineOptions& options);
// Throws, with a remedy, if the model or the cache that was asked for does not fit in `memory`.
Plan make_plan(const ModelSpec& spec, const EngineOptions& options, std::int64_t memory);
// The same for several, of which the tightest decides. Its bytes are those of all together.
Plan make_plan(const ModelSpec& spec, const EngineOptions& options,
               std::span<const Machine> machines);

}  // namespace tandem
