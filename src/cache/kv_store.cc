#include "cache/kv_store.h"

namespace tandem {

KvStore::KvStore(const HeadShape& shape, int layers, CacheType type, int pages)
    : first_layer_{nullptr, page_bytes(shape, layers, type), type, shape} {
  first_layer_.data = arena_.allocate<std::byte>(pages * first_layer_.page_stride).data();
}

std::size_t KvStore::page_bytes(const HeadShape& shape, int layers, CacheType type) {
  // With an even count, one head's successive pages would crowd into a few cache sets.
  const std::size_t heads = static_cast<std::size_t>(layers) * shape.cache_heads | 1;
  return heads * PagedCache{.type = type, .shape = shape}.head_bytes();
}

PagedCache KvStore::layer(int index) const {
  PagedCache cache = first_layer_;
  cache.data = first_layer_.head(0, index * cache.shape.cache_heads);
  return cache;
}

std::span<std::byte> KvStore::page(PageId id) const {
  return {first_layer_.head(id, 0), first_layer_.page_stride};
}

}  // namespace tandem
