#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <vector>

#include "ops/layout.h"

namespace tandem {

constexpr int kMostCacheGroups = 4;

// Of what is cached for a page of tokens: its page in the group of that index, or the recurrent
// state at its end.
using CachePart = int;
constexpr CachePart kSnapshotPart = kMostCacheGroups;

// Layers that look equally far back share a pool of pages, and a page table in each sequence. A
// model's groups are in order of their windows, widest first.
struct CacheGroup {
  int pages = 0;
  std::optional<int> window;  // how many positions a row sees, its own included
  // The ranks over which its pages are dealt, a span at a time. A page's id belongs to the shard of
  // its index in a table, so any one sequence can fill the whole pool.
  int shards = 1;

  // These take an index into a table, or an id.
  int shard_of(int page) const { return page / kSpanPages % shards; }
  int within_shard(int page) const {
    return page / (shards * kSpanPages) * kSpanPages + page % kSpanPages;
  }
  // The reverse.
  int page_at(int shard, int index) const {
    return (index / kSpanPages * shards + shard) * kSpanPages + index % kSpanPages;
  }
  // How many of the pages before `end` the shard has.
  int count_in(int shard, int end) const {
    const int round = shards * kSpanPages;
    return end / round * kSpanPages + std::clamp(end % round - shard * kSpanPages, 0, kSpanPages);
  }

  bool covers(std::optional<int> layer_window) const {
    return !window || (layer_window && *layer_window <= *window);
  }
};

// A sequence's pages in each group, indexed by position / kPageTokens.
using PageTables = std::array<std::span<const PageId>, kMostCacheGroups>;

// The groups, as yet without pages, for layers with these windows. There is at least one. Beyond
// kMostCacheGroups, the narrowest windows share the last.
std::vector<CacheGroup> group_by_window(std::vector<std::optional<int>> windows);
// The narrowest group that keeps all that such a layer sees, or else the first.
int group_for(std::span<const CacheGroup> groups, std::optional<int> window);

}  // namespace tandem
