#include "cache/page_allocator.h"

#include <limits>
#include <utility>

#include "base/check.h"

namespace tandem {

PageAllocator::PageAllocator(PrefixTree& tree, int index, const CacheGroup& group)
    : tree_(tree), index_(index), group_(group), pages_(group.pages), shards_(group.shards) {
  for (PageId id = group.pages - 1; id >= 0; --id) shards_[group.shard_of(id)].free.push_back(id);
}

int PageAllocator::available() const {
  int sum = 0;
  for (int shard = 0; shard < group_.shards; ++shard) sum += available(shard);
  return sum;
}

int PageAllocator::cached() const {
  int sum = 0;
  for (const Shard& shard : shards_) sum += shard.cached;
  return sum;
}

int PageAllocator::reach(int first) const {
  int end = std::numeric_limits<int>::max();
  for (int shard = 0; shard < group_.shards; ++shard)
    end = std::min(end, group_.page_at(shard, group_.count_in(shard, first) + available(shard)));
  return end;
}

PageId PageAllocator::allocate(int index) {
  TANDEM_ASSERT(available(group_.shard_of(index)) > 0);
  Shard& shard = shards_[group_.shard_of(index)];
  if (!shard.free.empty()) {
    const PageId id = shard.free.back();
    shard.free.pop_back();
    pages_[id].users = 1;
    return id;
  }
  const PageId id = shard.oldest;
  use(id);
  pages_[id].node->pages[index_] = kNoPage;
  tree_.release(std::exchange(pages_[id].node, nullptr));
  ++evictions_;
  return id;
}

void PageAllocator::use(PageId id) {
  TANDEM_ASSERT(id != kNoPage);
  Page& page = pages_[id];
  if (page.users++ > 0) return;
  TANDEM_ASSERT(page.node != nullptr);
  Shard& shard = shards_[group_.shard_of(id)];
  (page.older == kNoPage ? shard.oldest : pages_[page.older].newer) = page.newer;
  (page.newer == kNoPage ? shard.newest : pages_[page.newer].older) = page.older;
  --shard.cached;
}

void PageAllocator::unuse(PageId id) {
  TANDEM_ASSERT(id != kNoPage && in_use(id));
  Page& page = pages_[id];
  if (--page.users > 0) return;
  Shard& shard = shards_[group_.shard_of(id)];
  if (page.node == nullptr) {
    shard.free.push_back(id);
    return;
  }
  page.older = shard.newest;
  page.newer = kNoPage;
  (shard.newest == kNoPage ? shard.oldest : pages_[shard.newest].newer) = id;
  shard.newest = id;
  ++shard.cached;
}

void PageAllocator::adopt(PrefixTree::Node* node, PageId id) {
  TANDEM_ASSERT(node->pages[index_] == kNoPage && in_use(id) && pages_[id].node == nullptr);
  node->pages[index_] = id;
  pages_[id].node = node;
  PrefixTree::hold(node);
}

void PageAllocator::check_invariants(std::span<const int> users,
                                     PrefixTree::Holders& holders) const {
  std::vector<int> listed(pages_.size());  // as free or as cached
  for (const Shard& shard : shards_) {
    for (const PageId id : shard.free) {
      TANDEM_ASSERT(pages_[id].node == nullptr);
      ++listed[id];
    }
    int cached = 0;
    PageId older = kNoPage;
    for (PageId id = shard.oldest; id != kNoPage; older = std::exchange(id, pages_[id].newer)) {
      TANDEM_ASSERT(pages_[id].node != nullptr && pages_[id].older == older);
      ++listed[id];
      ++cached;
    }
    TANDEM_ASSERT(cached == shard.cached && older == shard.newest);
  }
  for (PageId id = 0; id < size(); ++id) {
    const Page& page = pages_[id];
    TANDEM_ASSERT(page.users == users[id] && listed[id] == (in_use(id) ? 0 : 1));
    if (page.node == nullptr) continue;
    TANDEM_ASSERT(page.node->pages[index_] == id);
    ++holders[page.node];
  }
}

}  // namespace tandem
