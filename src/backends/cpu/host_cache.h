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

  // These round to the cache's type. A latent is stored as a value.
  void store_key(const KernelTable& kernels, const RowPlace& place, int index,
                 const float* key) const;
  void store_value(const KernelTable& kernels, const RowPlace& place, int index,
                   const float* value) const;
  // Copies the slots from `first` to `end`.
  void copy_head(PageId from, PageId to, int index, int first, int end) const;
  void export_token(const RowPlace& place, std::byte* out) const;
  void import_token(const RowPlace& place, const std::byte* in) const;
  // Writes a page's latents in the form of keys, which takes value_bytes().
  void latents_as_keys(PageId page, std::byte* keys) const;
};

}  // namespace tandem
