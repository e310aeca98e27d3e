#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "assembly/weight_cache/options.h"
#include "backends/cpu/instruction_set.h"
#include "cache/disk/options.h"
#include "draft/speculation.h"
#include "engine/engine.h"
#include "model/part.h"

namespace tandem {

// How the work is spread over ranks. They count through a tensor-parallel group first, then
// through the members of a context-parallel group, and then through the stages.
struct Layout {
  int stages = 1;
  int group_size = 1;  // of a context-parallel group
  int least_dealt_rows = 32;
  std::vector<int> layer_split;  // each stage's number of layers; measured if empty
  int tensor_size = 1;
  std::vector<int> tensor_split;  // the weights of each stage's shares in turn; measured if empty
  bool shards_cache = true;       // among a context-parallel group, if the model allows it
  std::int64_t most_partial_bytes = 256 << 20;  // as in ContextGroup

  int stage_ranks() const { return group_size * tensor_size; }
  int ranks() const { return stages * stage_ranks(); }
  int stage_of(int rank) const { return rank / stage_ranks(); }
  int member_of(int rank) const { return rank % stage_ranks() / tensor_size; }
  int share_of(int rank) const { return rank % tensor_size; }
  // These two need the splits.
  TensorShare tensor_share(int rank) const {
    const auto first = tensor_split.begin() + stage_of(rank) * tensor_size;
    return {{first, first + tensor_size}, share_of(rank)};
  }
  ModelPart part_of(int rank) const {
    const int first = std::reduce(layer_split.begin(), layer_split.begin() + stage_of(rank));
    return {{first, first + layer_split[stage_of(rank)]}, rank < tensor_size, tensor_share(rank)};
  }
};

// An entry of --device.
struct DeviceName {
  enum Kind { kAuto, kCpu, kCuda };

  Kind kind = kAuto;
  std::optional<int> index;
};

// The value of --device, and what goes with it.
struct DeviceChoice {
  std::vector<DeviceName> names{DeviceName()};  // one for all ranks, or one for each
  std::optional<double> memory_gib;             // that may be taken of a GPU's

  const DeviceName& of_rank(int rank) const { return names[names.size() > 1 ? rank : 0]; }
  bool may_take_gpus() const {
    return std::ranges::any_of(
        names, [](const DeviceName& name) { return name.kind != DeviceName::kCpu; });
  }
  // These two are for a single process.
  DeviceName::Kind kind() const { return names.front().kind; }
  int index() const { return names.front().index.value_or(0); }
};

// Of a server with several models.
struct MemoryShare {
  std::optional<std::int64_t> budget;  // of them all, in place of what is available now
  int kv_pools = 1;                    // that share what the weights leave
};

// What the user asked for. What is left out follows from the model and the machine.
struct EngineOptions {
  Precision precision = Precision::kStored;
  std::optional<CacheType> cache_type;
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
