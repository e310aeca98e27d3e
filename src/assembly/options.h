#pragma once

#include <optional>
#include <vector>

#include "assembly/weight_cache/options.h"
#include "backends/cpu/instruction_set.h"
#include "cache/disk/options.h"
#include "draft/speculation.h"
#include "engine/engine.h"

namespace tandem {

// How the work is spread over ranks, which count through each stage's group in turn.
struct Layout {
  int stages = 1;
  int group_size = 1;
  int least_dealt_rows = 32;
  std::vector<int> layer_split;  // each stage's number of layers; measured if empty

  int ranks() const { return stages * group_size; }
};

// The value of --device, and what goes with it.
struct DeviceChoice {
  enum Kind { kAuto, kCpu, kCuda };

  Kind kind = kAuto;
  int index = 0;
  std::optional<double> memory_gib;  // that may be taken of a GPU's
};

// Of a server with several models.
struct MemoryShare {
  std::optional<std::int64_t> budget;  // of them all, in place of what is available now
  int kv_pools = 1;                    // that share what the weights leave
};

// What the user asked for. What is left out follows from the model and the machine.
struct EngineOptions {
  Precision precision = Precision::kStored;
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
  DeviceChoice device;
  int usual_prefill_rows = 512;  // the most in a step, without max_batch_prefill_tokens
  WeightCacheOptions weight_cache;
  PrefixFolderOptions prefix_folder;
  MemoryShare memory;

  SpecOptions spec_options() const { return {max_total_tokens, rope, adapters}; }
};

}  // namespace tandem
