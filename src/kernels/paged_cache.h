#pragma once

#include <cstddef>
#include <span>

#include "kernels/layout.h"

namespace tandem {

struct HeadShape {
  int query_heads = 0;
  int cache_heads = 0;
  int head_size = 0;

  int query_width() const { return query_heads * head_size; }
  int cache_width() const { return cache_heads * head_size; }
  // A row of queries, then keys, then values.
  int projected_width() const { return query_width() + 2 * cache_width(); }
};

// Where a row stands in its sequence, and where that sequence's cache lies.
struct RowPlace {
  int position = 0;
  const PageId* pages = nullptr;  // indexed by position / kPageTokens
};

// A handle to one layer's keys and values, in every page.
struct PagedCache {
  std::byte* data = nullptr;
  std::size_t page_stride = 0;
  CacheType type = CacheType::kF32;
  HeadShape shape;

  std::size_t head_bytes() const {
    const std::size_t values = shape.head_size + padded_head_size(shape.head_size);
    return kPageTokens * values * (type == CacheType::kF32 ? 4 : 2);
  }
  std::byte* head(PageId page, int index) const {
    return data + page * page_stride + index * head_bytes();
  }
};

}  // namespace tandem
