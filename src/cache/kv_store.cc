#include "cache/kv_store.h"

namespace tandem {

BytesByGroup KvStore::page_bytes(std::span<const CacheSpec> layers, CacheType type,
                                 std::span<const CacheGroup> groups) {
  BytesByGroup bytes{};
  BytesByGroup padding{};
  std::array<int, kMostCacheGroups> heads{};
  for (const auto& [shape, window] : layers) {
    const int group = group_for(groups, window);
    const auto head =
        static_cast<std::int64_t>(PagedCache{.type = type, .shape = shape}.head_bytes());
    bytes[group] += shape.cache_heads * head;
    heads[group] += shape.cache_heads;
    // With an even count, one head's successive pages would crowd into a few cache sets.
    padding[group] = heads[group] % 2 == 0 ? head : 0;
  }
  for (int group = 0; group < kMostCacheGroups; ++group) bytes[group] += padding[group];
  return bytes;
}

KvStore::KvStore(Backend& backend, std::span<const CacheSpec> layers, CacheType type,
                 std::span<const CacheGroup> groups) {
  const BytesByGroup strides = page_bytes(layers, type, groups);
  std::array<Address<std::byte>, kMostCacheGroups> next;
  for (std::size_t group = 0; group < groups.size(); ++group) {
    next[group] = backend.allocate(groups[group].pages * strides[group], Backend::Use::kPool);
  }
  for (const auto& [shape, window] : layers) {
    const int group = group_for(groups, window);
    const PagedCache cache{next[group], static_cast<std::size_t>(strides[group]), type, shape};
    layers_.push_back({cache, group, groups[group].covers(window) ? window : groups[group].window});
    next[group] = next[group] + shape.cache_heads * cache.head_bytes();
  }
}

}  // namespace tandem
