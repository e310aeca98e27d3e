#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "cache/cache_group.h"
#include "ops/backend.h"

namespace tandem {

// What one layer caches.
struct CacheSpec {
  HeadShape heads;
  std::optional<int> window;
  bool shardable = true;  // its readers can take each span of keys by itself

  bool operator==(const CacheSpec&) const = default;
};

using BytesByGroup = std::array<std::int64_t, kMostCacheGroups>;

// The bytes of the KV cache. A page holds all its group's layers side by side, so that resident
// memory grows with the pages that have been used.
//
// Of a sharded group it holds one shard. Its layers then take turns with a cache that has every
// page of the group, into which they bring those that a step writes or needs whole.
class KvStore {
 public:
  struct Layer {
    PagedCache cache;
    int group = 0;
    std::optional<int> window;        // its own, or the group's if that keeps less
    std::optional<PagedCache> shard;  // by CacheGroup::within_shard
  };

  KvStore(Backend& backend, std::span<const CacheSpec> layers, CacheType type,
          std::span<const CacheGroup> groups);

  // For each of a group's pages, wherever that lies.
  static BytesByGroup page_bytes(std::span<const CacheSpec> layers, CacheType type,
                                 std::span<const CacheGroup> groups);

  std::span<const Layer> layers() const { return layers_; }

 private:
  std::vector<Layer> layers_;
};

}  // namespace tandem
