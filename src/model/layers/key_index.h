#pragma once

#include "model/step_context.h"

namespace tandem {

// The cache of an indexer, from which sparse attention chooses its keys.
class KeyIndex {
 public:
  KeyIndex(const LayerKit& kit, const IndexShape& shape)
      : cache_(kit.needs.add_cache({.heads = shape.cached_heads(), .shardable = false})),
        scratch_(kit.space.reserve(shape)) {}

  // Call it before attention caches its own rows, since those that are not read may then be gone.
  void store(const Tensor& keys, StepContext& step) const {
    step.backend().store_latents(step.rows_of(keys), {.rank = keys.columns}, {}, {},
                                 step.places(cache_), step.cache(cache_).cache);
    step.finish_caching(cache_, keys);
  }

  // As Backend::choose_keys.
  void choose(const Tensor& queries, const Tensor& weights, const Tensor& chosen,
              StepContext& step) const {
    step.backend().choose_keys(step.rows_of(queries), weights, step.places(cache_),
                               step.cache(cache_).cache, scratch_, chosen);
  }

 private:
  CacheSlot cache_;
  Scratch scratch_;
};

}  // namespace tandem
