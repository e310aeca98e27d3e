#pragma once

#include <cstddef>

#include "backends/cpu/views.h"
#include "ops/paged_cache.h"

namespace tandem {

struct KernelTable;

// Reads and writes a paged cache that lies in the host's memory.
struct HostCache : PagedCache {
  std::byte* head(PageId page, int index) const {
    return on_host(data) + page * page_stride + index * head_bytes();
  }
  std::size_t values_at() const { return is_int8() ? int8_head().value_at(0, 0) : key_bytes(); }

  // These round to the cache's type. A latent is stored as a value.
  void store_key(const KernelTable& kernels, const RowPlace& place, int index,
                 const float* key) const;
  void store_value(const KernelTable& kernels, const RowPlace& place, int index,
                   const float* value) const;
  // Copies the slots from `first` to `end`.
  void copy_head(PageId from, PageId to, int index, int first, int end) const;
  // Quickest for the slots of one whole page.
  void export_tokens(std::span<const RowPlace> places, std::byte* out) const;
  void import_tokens(std::span<const RowPlace> places, const std::byte* in) const;
  // Writes the latents of a page's head in the form of keys, which takes value_bytes().
  void latents_as_keys(const std::byte* latents, std::byte* keys) const;
  // Lays out one head of up to a page of a sequence's tokens as if they filled a page in that
  // order.
  void gather_head(const PageId* pages, std::span<const int> positions, int index,
                   std::byte* out) const;
};

}  // namespace tandem
