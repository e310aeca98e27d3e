#pragma once

#include <cstdint>
#include <optional>

#include "draft/spec.h"
#include "engine/engine.h"
#include "engine/scheduler.h"
#include "kernels/cpu.h"
#include "model/spec.h"
#include "model/trunk.h"

namespace tandem {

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

  SpecOptions spec_options() const { return {max_total_tokens, rope, adapters}; }
};

Cpu make_cpu(const EngineOptions& options);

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

}  // namespace tandem
