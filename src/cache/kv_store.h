#pragma once

#include <cstddef>
#include <span>

#include "base/arena.h"
#include "kernels/paged_cache.h"

namespace tandem {

// The bytes of the KV pool. A page holds all its layers side by side, so that resident memory grows
// with the pages that have been used.
class KvStore {
 public:
  KvStore(const HeadShape& shape, int layers, CacheType type, int pages);

  static std::size_t page_bytes(const HeadShape& shape, int layers, CacheType type);

  PagedCache layer(int index) const;
  std::span<std::byte> page(PageId id) const;

 private:
  Arena arena_;
  PagedCache first_layer_;
};

}  // namespace tandem
