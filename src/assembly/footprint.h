#pragma once

#include <cstdint>
#include <numeric>
#include <span>

#include "assembly/blueprint.h"

namespace tandem {

// The memory that a rank needs, or several.
struct Footprint {
  std::int64_t weight_bytes = 0;
  std::int64_t working_bytes = 0;
  BytesByGroup page_bytes{};
  std::int64_t state_bytes = 0;  // of one recurrent state

  // Of a page in every group.
  std::int64_t all_page_bytes() const { return std::reduce(page_bytes.begin(), page_bytes.end()); }
  std::int64_t cache_bytes(std::span<const CacheGroup> groups) const;
  // With a pool of these groups, and one state.
  std::int64_t bytes(std::span<const CacheGroup> groups) const {
    return weight_bytes + working_bytes + cache_bytes(groups) + state_bytes;
  }
  Footprint& operator+=(const Footprint& other);
};

// As yet without pages.
std::vector<CacheGroup> cache_groups_of(const Blueprint& blueprint);
// For steps of at most `rows`.
Footprint footprint_of(const Blueprint& blueprint, const ModelPart& part, int rows, int threads);
// The weights, and what it takes to run them without a KV cache.
std::int64_t least_memory(const ModelSpec& spec, Precision precision);

}  // namespace tandem
