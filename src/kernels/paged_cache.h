#pragma once

#include <cstddef>
#include <span>

#include "kernels/layout.h"

namespace tandem {

struct KernelTable;

struct HeadShape {
  int query_heads = 0;
  int cache_heads = 0;
  int head_size = 0;
  bool gated = false;  // each query is followed by a gate for its head's output
  int latent_size =
      0;  // unless 0, there are no values but this many of each key's first dimensions

  int value_size() const { return latent_size > 0 ? latent_size : head_size; }
  int query_stride() const { return gated ? 2 * head_size : head_size; }
  int query_width() const { return query_heads * query_stride(); }
  int cache_width() const { return cache_heads * head_size; }
  int output_width() const { return query_heads * value_size(); }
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

  // Of one dimension of a page's tokens.
  std::size_t dimension_bytes() const { return kPageTokens * (type == CacheType::kF32 ? 4 : 2); }
  std::size_t key_bytes() const {
    return shape.latent_size > 0 ? 0 : shape.head_size * dimension_bytes();
  }
  std::size_t value_bytes() const { return padded_head_size(shape.head_size) * dimension_bytes(); }
  std::size_t head_bytes() const { return key_bytes() + value_bytes(); }
  std::byte* head(PageId page, int index) const {
    return data + page * page_stride + index * head_bytes();
  }

  // These round to the cache's type. A latent is stored as a value.
  void store_key(const KernelTable& kernels, const RowPlace& place, int index,
                 const float* key) const;
  void store_value(const KernelTable& kernels, const RowPlace& place, int index,
                   const float* value) const;
  // Copies the slots from `first` to `end`, in one head or in all.
  void copy_head(PageId from, PageId to, int index, int first, int end) const;
  void copy(PageId from, PageId to, int first, int end) const {
    for (int index = 0; index < shape.cache_heads; ++index) copy_head(from, to, index, first, end);
  }
  // One token's entries in every head, as they are stored, on their way to another machine.
  std::size_t token_bytes() const {
    return shape.cache_width() * (shape.latent_size > 0 ? 1 : 2) * dimension_bytes() / kPageTokens;
  }
  void export_token(const RowPlace& place, std::byte* out) const;
  void import_token(const RowPlace& place, const std::byte* in) const;
  // Writes a page's latents in the form of keys, which takes value_bytes().
  void latents_as_keys(PageId page, std::byte* keys) const;
};

}  // namespace tandem
