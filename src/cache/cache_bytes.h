#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "cache/kv_store.h"
#include "cache/state_store.h"

namespace tandem {

// What a page id or a state id stands for, in all layers and wherever they run. It is read and
// written in one layout on every device: layer by layer, and within a page token by token.
class CacheBytes {
 public:
  // Add them in the order of their layers.
  void add(Backend& backend, const KvStore& pages, const StateStore& states);

  std::size_t size_of(CachePart part) const;
  void read(CachePart part, int id, std::span<std::byte> out) const;
  void write(CachePart part, int id, std::span<const std::byte> in) const;

 private:
  struct Pages {
    Backend* backend;
    KvStore::Layer layer;

    std::size_t bytes() const { return kPageTokens * layer.cache.token_bytes(); }
  };
  struct States {
    Backend* backend;
    RecurrentStates first_layer;  // which the others follow

    std::size_t bytes() const { return first_layer.stride * sizeof(float); }
    Tensor of(StateId id) const {
      return {first_layer[id], 1, static_cast<int>(first_layer.stride), first_layer.stride};
    }
  };

  std::vector<Pages> pages_;
  std::vector<States> states_;
};

}  // namespace tandem
