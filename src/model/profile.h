#pragma once

#include <cstdint>
#include <vector>

#include "model/part.h"
#include "ops/counting_backend.h"
#include "ops/kernel_rates.h"

namespace tandem {

struct ExchangeCost {
  int exchanges = 0;
  std::int64_t sent_bytes = 0;  // to all other members together
  std::int64_t received_bytes = 0;

  bool operator==(const ExchangeCost&) const = default;
};

// What a layer holds, and does for one row.
struct LayerCost {
  std::int64_t parameters = 0;
  std::int64_t weight_bytes = 0;
  std::vector<CacheSpec> caches;
  std::int64_t cached_bytes = 0;       // for each token
  std::int64_t state_bytes = 0;        // for each sequence
  std::int64_t exchanged_bytes = 0;    // of each row, within a context-parallel group
  ExchangeCost gathered;               // of each row that is read, within a tensor-parallel group
  std::int64_t lookup_parameters = 0;  // in tables that stay in their files
  int passes = 1;
  CountingBackend::Work work;  // in each of those
  MatrixCost caching;  // of work.matrices, those that even a row passes whose output nobody reads

  bool operator==(const LayerCost&) const = default;
};

// Loads the layer into the back end, and runs a row of `width` through it. `space` and `weights`
// are that back end's, and the space is for one row.
LayerCost measure_layer(CountingBackend& backend, Workspace& space, const WeightLoader& weights,
                        const LayerFactory& factory, int hidden_size, int width,
                        CacheType cache_type);

// A model's sizes and work, counted by running its own forward pass on a CountingBackend. So no
// plan or forecast can disagree with the code.
struct ModelProfile {
  // With a share, it counts what that member of a tensor-parallel group holds and does.
  ModelProfile(const ModelSpec& spec, Formats chosen, const TensorShare& share = {});

  int layers() const { return static_cast<int>(kind_of.size()); }
  const LayerCost& layer(int index) const { return kinds[kind_of[index]]; }
  std::vector<CacheSpec> caches(LayerRange range) const;
  // As yet without pages.
  std::vector<CacheGroup> cache_groups() const;
  // Of the first group.
  bool can_shard_cache() const;

  Formats formats;
  int vocab_size = 0;
  int hidden_size = 0;
  int row_size = 0;
  // The last with a cache or a state of its own. Behind its update only rows that are read go on.
  int last_updating_layer = 0;
  std::vector<LayerCost> kinds;  // of layer, no two alike
  std::vector<int> kind_of;
  MatrixCost head;
  std::int64_t end_parameters = 0;     // of the final norm and the head
  std::int64_t lookup_parameters = 0;  // of an embedding that is not the head's
  std::int64_t adapter_bytes = 0;
  // The memory that a step works in.
  std::int64_t row_bytes = 0;    // for each row, in the layers
  std::int64_t spare_bytes = 0;  // whatever its rows, in the layers
  std::int64_t logit_row_bytes = 0;
  KernelShapes shapes;
  FormatCensus census;
};

}  // namespace tandem
