#include "cache/kv_store.h"

#include <algorithm>

namespace tandem {
namespace {

BytesByGroup page_strides(std::span<const CacheSpec> layers, CacheType type,
                          std::span<const CacheGroup> groups) {
  BytesByGroup bytes{};
  BytesByGroup padding{};
  std::array<int, kMostCacheGroups> heads{};
  for (const CacheSpec& layer : layers) {
    const int group = group_for(groups, layer.window);
    const auto head = static_cast<std::int64_t>(PagedCache::of(type, layer.heads).head_bytes());
    bytes[group] += layer.heads.cache_heads * head;
    heads[group] += layer.heads.cache_heads;
    // With an even count, one head's successive pages would crowd into a few cache sets.
    padding[group] = heads[group] % 2 == 0 ? head : 0;
  }
  for (int group = 0; group < kMostCacheGroups; ++group) bytes[group] += padding[group];
  return bytes;
}

}  // namespace

BytesByGroup KvStore::page_bytes(std::span<const CacheSpec> layers, CacheType type,
                                 std::span<const CacheGroup> groups) {
  BytesByGroup bytes = page_strides(layers, type, groups);
  for (std::size_t group = 0; group < groups.size(); ++group)
    bytes[group] = divide_up<std::int64_t>(bytes[group], groups[group].shards);
  for (auto layer = layers.begin(); layer != layers.end(); ++layer) {
    const int group = group_for(groups, layer->window);
    if (groups[group].shards > 1 && std::find(layers.begin(), layer, *layer) == layer)
      bytes[group] += page_strides({&*layer, 1}, type, groups)[group];
  }
  return bytes;
}

KvStore::KvStore(Backend& backend, std::span<const CacheSpec> layers, CacheType type,
                 std::span<const CacheGroup> groups) {
  const BytesByGroup strides = page_strides(layers, type, groups);
  std::array<Address<std::byte>, kMostCacheGroups> next;
  for (std::size_t group = 0; group < groups.size(); ++group) {
    const int pages = groups[group].count_in(0, groups[group].pages);  // no shard has more
    next[group] = backend.allocate(pages * strides[group], Backend::Use::kPool);
  }
  for (const CacheSpec& spec : layers) {
    const int index = group_for(groups, spec.window);
    const CacheGroup& group = groups[index];
    Layer layer{PagedCache::of(type, spec.heads), index,
                group.covers(spec.window) ? spec.window : group.window};
    layer.cache.data = next[index];
    layer.cache.page_stride = strides[index];
    next[index] = next[index] + spec.heads.cache_heads * layer.cache.head_bytes();
    if (group.shards > 1) {
      TANDEM_ASSERT(spec.shardable && !layer.window);
      layer.shard = layer.cache;
      const std::size_t alike = std::ranges::find(layers, spec) - layers.begin();
      layer.cache.page_stride = page_strides({&spec, 1}, type, groups)[index];
      layer.cache.data =
          alike < layers_.size()
              ? layers_[alike].cache.data
              : backend.allocate(group.pages * layer.cache.page_stride, Backend::Use::kPool);
    }
    layers_.push_back(layer);
  }
}

}  // namespace tandem
