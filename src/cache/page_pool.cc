#include "cache/page_pool.h"

#include <algorithm>
#include <utility>

namespace tandem {

void PageTable::reserve(int tokens) {
  pages_.reserve(divide_up(tokens, kPageTokens));
  nodes_.reserve(tokens / kPageTokens);
}

PagePool::PagePool(const PagePoolOptions& options)
    : options_(options), states_(options.states, tree_), pages_(options.pages) {
  free_.reserve(options.pages);
  for (PageId id = options.pages - 1; id >= 0; --id) free_.push_back(id);
}

int PagePool::first_visible_page(int position) const {
  return options_.window ? std::max(0, position + 1 - *options_.window) / kPageTokens : 0;
}

std::span<const TokenId> PagePool::with_lookahead(std::span<const TokenId> tokens,
                                                  int length) const {
  return tokens.first(std::min<std::size_t>(tokens.size(), length + options_.lookahead));
}

// Empty if `tokens` are too few.
PrefixTree::PageTokens PagePool::page_tokens(std::span<const TokenId> tokens, int index) const {
  const int size = kPageTokens + options_.lookahead;
  if (index * kPageTokens + size > std::ssize(tokens)) return {};
  return tokens.subspan(index * kPageTokens, size);
}

PrefixTree::Node* PagePool::find_next(const PageTable& table, PrefixTree::Node* parent,
                                      std::span<const TokenId> tokens, int index) {
  const PrefixTree::PageTokens key = page_tokens(tokens, index);
  return key.empty() ? nullptr : tree_.find(parent, table.adapter_, key);
}

// Sets the table's nodes to the longest prefix at whose end every kind of layer has what it needs.
// Returns how many pages of `tokens` the tree knows, whatever is left of them.
int PagePool::match(PageTable& table, std::span<const TokenId> tokens) {
  int known = 0;
  int matched = 0;
  int last_missing = -1;
  while (PrefixTree::Node* node = find_next(table, table.tip(), tokens, known)) {
    table.nodes_.push_back(node);
    if (node->page == kNoPage) last_missing = known;
    ++known;
    if (last_missing < first_visible_page(known * kPageTokens) && states_.can_resume_at(node)) {
      matched = known;
    }
  }
  table.nodes_.resize(matched);
  return known;
}

int PagePool::cached_length(const PageTable& table, std::span<const TokenId> tokens, int reusable) {
  PageTable scratch(table.adapter_);
  match(scratch, with_lookahead(tokens, reusable));
  return static_cast<int>(scratch.nodes_.size()) * kPageTokens;
}

std::optional<int> PagePool::open(PageTable& table, std::span<const TokenId> tokens, int reusable) {
  const int known = match(table, with_lookahead(tokens, reusable));
  const int matched = static_cast<int>(table.nodes_.size());
  const int first = first_visible_page(matched * kPageTokens);
  const auto reused = std::span(table.nodes_).subspan(first);
  const auto revived = std::ranges::count_if(
      reused, [&](const PrefixTree::Node* node) { return pages_[node->page].users == 0; });
  const int length = static_cast<int>(tokens.size());
  if (divide_up(length, kPageTokens) - matched + revived > available()) {
    table.nodes_.clear();
    return std::nullopt;
  }
  PrefixTree::hold(table.tip());
  states_.open(table.track_, (length - 1) / kPageTokens, known);
  states_.resume_at(table.track_, table.tip());
  table.first_held_ = first;
  table.pages_.assign(first, kNoPage);
  for (const PrefixTree::Node* node : reused) {
    use(node->page);
    table.pages_.push_back(node->page);
  }
  grow(table, length);
  return matched * kPageTokens;
}

int PagePool::catch_up(PageTable& table, std::span<const TokenId> tokens, int reusable) {
  const int own = static_cast<int>(table.nodes_.size());
  int end = own;
  PrefixTree::Node* node = table.tip();
  for (int index = own;; ++index) {
    node = find_next(table, node, with_lookahead(tokens, reusable), index);
    if (node == nullptr || node->page == kNoPage) break;
    if (states_.can_resume_at(node)) end = index + 1;
  }
  for (int index = own; index < end; ++index) {
    node = find_next(table, table.tip(), tokens, index);
    use(node->page);
    unuse(std::exchange(table.pages_[index], node->page));
    append_node(table, node);
  }
  if (end > own) states_.resume_at(table.track_, table.tip());
  return end * kPageTokens;
}

bool PagePool::grow(PageTable& table, int tokens) {
  const int missing = divide_up(tokens, kPageTokens) - static_cast<int>(table.pages_.size());
  if (missing > available()) return false;
  for (int i = 0; i < missing; ++i) table.pages_.push_back(allocate());
  return true;
}

void PagePool::publish(PageTable& table, std::span<const TokenId> tokens, int computed) {
  if (!options_.prefix_cache) return;
  tokens = with_lookahead(tokens, computed);
  for (int index = static_cast<int>(table.nodes_.size()); !page_tokens(tokens, index).empty();
       ++index) {
    PrefixTree::Node* node =
        tree_.find_or_add(table.tip(), table.adapter_, page_tokens(tokens, index));
    append_node(table, node);
    if (node->page == kNoPage) adopt(node, table.pages_[index]);
  }
}

StatePool::Nodes PagePool::nodes_up_to(const PageTable& table, int position) {
  const std::size_t pages = (position + 1) / kPageTokens;
  if ((position + 1) % kPageTokens != 0 || pages > table.nodes_.size()) return {};
  return std::span(table.nodes_).first(pages);
}

StateId PagePool::snapshot_after(PageTable& table, int position) {
  const StatePool::Nodes nodes = nodes_up_to(table, position);
  return nodes.empty() ? kNoState : states_.snapshot_for(table.track_, nodes);
}

void PagePool::keep_pages(PageTable& table, std::span<const PageId> kept, int first, int end) {
  const int count = divide_up(end, kPageTokens);
  for (int index = first / kPageTokens; index < count; ++index) {
    use(kept[index]);
    if (index == std::ssize(table.pages_)) {
      table.pages_.push_back(kept[index]);
    } else {
      unuse(std::exchange(table.pages_[index], kept[index]));
    }
  }
  for (; std::ssize(table.pages_) > count; table.pages_.pop_back()) unuse(table.pages_.back());
}

void PagePool::keep_states(PageTable& table, int first, std::span<const StateId> states,
                           std::span<const StateId> lent) {
  if (!states_.recurrent()) return;
  for (int i = 0; i < std::ssize(states); ++i) {
    const StatePool::Nodes nodes = nodes_up_to(table, first + i);
    if (!nodes.empty()) states_.offer(table.track_, nodes, states[i]);
  }
  states_.roll_back(table.track_, lent, states.back());
}

void PagePool::append_node(PageTable& table, PrefixTree::Node* node) {
  PrefixTree::hold(node);
  tree_.release(table.tip());
  table.nodes_.push_back(node);
}

void PagePool::slide(PageTable& table, int position) {
  while (table.first_held_ < first_visible_page(position)) drop(table, table.first_held_++);
}

void PagePool::close(PageTable& table) {
  // Last page first, so that a prefix is evicted from its end.
  for (int index = static_cast<int>(table.pages_.size()) - 1; index >= table.first_held_; --index) {
    drop(table, index);
  }
  states_.close(table.track_);
  tree_.release(table.tip());
  table.pages_.clear();
  table.nodes_.clear();
  table.first_held_ = 0;
}

void PagePool::drop(PageTable& table, int index) {
  const PageId id = std::exchange(table.pages_[index], kNoPage);
  // If another sequence published the same tokens first, its page counts as just used; and if that
  // page has been evicted since, this one takes its place.
  if (index < std::ssize(table.nodes_) && table.nodes_[index]->page != id) {
    PrefixTree::Node* node = table.nodes_[index];
    if (node->page == kNoPage) adopt(node, id);
    use(node->page);
    unuse(node->page);
  }
  unuse(id);
}

void PagePool::adopt(PrefixTree::Node* node, PageId id) {
  node->page = id;
  pages_[id].node = node;
  PrefixTree::hold(node);
}

PageId PagePool::allocate() {
  if (!free_.empty()) {
    const PageId id = free_.back();
    free_.pop_back();
    pages_[id].users = 1;
    return id;
  }
  const PageId id = oldest_;
  use(id);
  pages_[id].node->page = kNoPage;
  tree_.release(std::exchange(pages_[id].node, nullptr));
  ++evictions_;
  return id;
}

// For a page that is in use or cached.
void PagePool::use(PageId id) {
  Page& page = pages_[id];
  if (page.users++ > 0) return;
  (page.older == kNoPage ? oldest_ : pages_[page.older].newer) = page.newer;
  (page.newer == kNoPage ? newest_ : pages_[page.newer].older) = page.older;
  --cached_;
}

void PagePool::unuse(PageId id) {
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

}  // namespace tandem
