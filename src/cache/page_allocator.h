#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cache/cache_group.h"
#include "cache/prefix_tree.h"

namespace tandem {

// The pages of one cache group. A page is free, in use, or cached: unused, but known to the prefix
// tree until it is evicted, least recently used first.
class PageAllocator {
 public:
  PageAllocator(PrefixTree& tree, int index, const CacheGroup& group);

  // For this index in a table. Takes a free page, or else evicts a cached one.
  PageId allocate(int index);
  // For a page that is in use or cached.
  void use(PageId id);
  void unuse(PageId id);
  // Makes a page that is in use the one of a node that has none.
  void adopt(PrefixTree::Node* node, PageId id);

  bool in_use(PageId id) const { return pages_[id].users > 0; }
  int size() const { return static_cast<int>(pages_.size()); }
  int available(int shard) const {
    return static_cast<int>(shards_[shard].free.size()) + shards_[shard].cached;
  }
  int available() const;
  int cached() const;
  // How far a table could be filled from index `first` on.
  int reach(int first) const;
  std::uint64_t evictions() const { return evictions_; }

  // `users` has each page's, counted from outside. Adds the nodes that pages hold to `holders`.
  void check_invariants(std::span<const int> users, PrefixTree::Holders& holders) const;

 private:
  struct Page {
    int users = 0;
    PrefixTree::Node* node = nullptr;  // which it holds
    PageId older = kNoPage;            // among cached pages
    PageId newer = kNoPage;
  };

  struct Shard {
    std::vector<PageId> free;  // a stack, so that memory already touched is used again first
    PageId oldest = kNoPage;
    PageId newest = kNoPage;
    int cached = 0;
  };

  PrefixTree& tree_;
  int index_;
  CacheGroup group_;
  std::vector<Page> pages_;
  std::vector<Shard> shards_;
  std::uint64_t evictions_ = 0;
};

}  // namespace tandem
