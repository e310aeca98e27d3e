#include "cache/page_allocator.h"

#include <utility>

#include "base/check.h"

namespace tandem {

PageAllocator::PageAllocator(PrefixTree& tree, int group, int pages)
    : tree_(tree), group_(group), pages_(pages) {
  free_.reserve(pages);
  for (PageId id = pages - 1; id >= 0; --id) free_.push_back(id);
}

PageId PageAllocator::allocate() {
  TANDEM_ASSERT(available() > 0);
  if (!free_.empty()) {
    const PageId id = free_.back();
    free_.pop_back();
    pages_[id].users = 1;
    return id;
  }
  const PageId id = oldest_;
  use(id);
  pages_[id].node->pages[group_] = kNoPage;
  tree_.release(std::exchange(pages_[id].node, nullptr));
  ++evictions_;
  return id;
}

void PageAllocator::use(PageId id) {
  TANDEM_ASSERT(id != kNoPage);
  Page& page = pages_[id];
  if (page.users++ > 0) return;
  TANDEM_ASSERT(page.node != nullptr);
  (page.older == kNoPage ? oldest_ : pages_[page.older].newer) = page.newer;
  (page.newer == kNoPage ? newest_ : pages_[page.newer].older) = page.older;
  --cached_;
}

void PageAllocator::unuse(PageId id) {
  TANDEM_ASSERT(id != kNoPage && in_use(id));
  Page& page = pages_[id];
  if (--page.users > 0) return;
  if (page.node == nullptr) {
    free_.push_back(id);
    return;
  }
  page.older = newest_;
  page.newer = kNoPage;
  (newest_ == kNoPage ? oldest_ : pages_[newest_].newer) = id;
  newest_ = id;
  ++cached_;
}

void PageAllocator::adopt(PrefixTree::Node* node, PageId id) {
  TANDEM_ASSERT(node->pages[group_] == kNoPage && in_use(id) && pages_[id].node == nullptr);
  node->pages[group_] = id;
  pages_[id].node = node;
  PrefixTree::hold(node);
}

void PageAllocator::check_invariants(std::span<const int> users,
                                     PrefixTree::Holders& holders) const {
  std::vector<int> listed(pages_.size());  // as free or as cached
  for (const PageId id : free_) {
    TANDEM_ASSERT(pages_[id].node == nullptr);
    ++listed[id];
  }
  int cached = 0;
  PageId older = kNoPage;
  for (PageId id = oldest_; id != kNoPage; older = std::exchange(id, pages_[id].newer)) {
    TANDEM_ASSERT(pages_[id].node != nullptr && pages_[id].older == older);
    ++listed[id];
    ++cached;
  }
  TANDEM_ASSERT(cached == cached_ && older == newest_);
  for (PageId id = 0; id < size(); ++id) {
    const Page& page = pages_[id];
    TANDEM_ASSERT(page.users == users[id] && listed[id] == (in_use(id) ? 0 : 1));
    if (page.node == nullptr) continue;
    TANDEM_ASSERT(page.node->pages[group_] == id);
    ++holders[page.node];
  }
}

}  // namespace tandem
