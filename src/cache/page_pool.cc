#include "cache/page_pool.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/check.h"

namespace tandem {
namespace {

int pages_wanted(int group, int tokens, int end) {
  return divide_up(group == 0 ? tokens : end, kPageTokens);
}

}  // namespace

PageTables PageTable::pages() const {
  PageTables tables;
  for (int group = 0; group < kMostCacheGroups; ++group) tables[group] = lanes_[group].pages;
  return tables;
}

PagePool::PagePool(const PagePoolOptions& options)
    : options_(options), states_(options.states, tree_) {
  TANDEM_ASSERT(!options.groups.empty() && options.groups.size() <= kMostCacheGroups);
  for (const CacheGroup& group : options.groups) groups_.emplace_back(tree_, groups(), group);
}

void PagePool::reserve(PageTable& table, int tokens) const {
  for (int group = 0; group < groups(); ++group) {
    table.lanes_[group].pages.reserve(divide_up(tokens, kPageTokens));
  }
  table.nodes_.reserve(tokens / kPageTokens);
}

int PagePool::first_visible_page(int group, int position) const {
  const std::optional<int> window = options_.groups[group].window;
  return window ? std::max(0, position + 1 - *window) / kPageTokens : 0;
}

std::span<const TokenId> PagePool::with_lookahead(std::span<const TokenId> tokens,
                                                  int length) const {
  return tokens.first(std::min<std::size_t>(tokens.size(), length + options_.lookahead));
}

PrefixTree::PageTokens PagePool::page_tokens(std::span<const TokenId> tokens, int index) const {
  const int size = kPageTokens + options_.lookahead;
  if (index * kPageTokens + size > std::ssize(tokens)) return {};
  return tokens.subspan(index * kPageTokens, size);
}

// Goes on from the pages that the table has published.
PagePool::Match PagePool::find_match(const PageTable& table, std::span<const TokenId> tokens) {
  Match match{table.tip(), table.published(), table.published()};
  std::array<int, kMostCacheGroups> missing_before{};  // the last page that is gone
  for (PrefixTree::Node* node = table.tip(); !page_tokens(tokens, match.known).empty();) {
    node = tree_.find(node, table.scope_, page_tokens(tokens, match.known));
    if (node == nullptr) break;
    ++match.known;
    bool whole = states_.can_resume_at(node);
    for (int group = 0; group < groups(); ++group) {
      if (node->pages[group] == kNoPage) missing_before[group] = match.known;
      whole &= missing_before[group] <= first_visible_page(group, match.known * kPageTokens);
    }
    if (whole) match = {node, match.known, match.known};
  }
  return match;
}

// Pages that the table would give back are not counted on, since others may hold them too.
bool PagePool::fits(const PageTable& table, const Match& match, int tokens, int end) const {
  for (int group = 0; group < groups(); ++group) {
    const CacheGroup& pool = options_.groups[group];
    const int held = std::max(match.pages, table.lanes_[group].end());
    const int wanted = std::max(held, pages_wanted(group, tokens, end));
    const int first =
        std::max(table.published(), first_visible_page(group, match.pages * kPageTokens));
    for (int shard = 0; shard < pool.shards; ++shard) {
      int needed = pool.count_in(shard, wanted) - pool.count_in(shard, held);
      const PrefixTree::Node* node = match.tip;
      for (int index = match.pages - 1; index >= first; --index, node = node->key->parent) {
        // A page in place of one of the table's own frees that one.
        needed += pool.shard_of(index) == shard && index >= table.lanes_[group].end() &&
                  !groups_[group].in_use(node->pages[group]);
      }
      if (needed > groups_[group].available(shard)) return false;
    }
  }
  return true;
}

void PagePool::take_over(PageTable& table, const Match& match) {
  const int own = table.published();
  if (match.pages == own) return;
  PrefixTree::hold(match.tip);
  tree_.release(table.tip());
  table.nodes_.resize(match.pages);
  PrefixTree::Node* node = match.tip;
  for (int index = match.pages - 1; index >= own; --index, node = node->key->parent) {
    table.nodes_[index] = node;
  }
  for (int group = 0; group < groups(); ++group) {
    PageTable::Lane& lane = table.lanes_[group];
    const int first_visible = first_visible_page(group, match.pages * kPageTokens);
    while (lane.first_held < std::min(own, first_visible)) drop(table, group, lane.first_held++);
    lane.first_held = std::max(lane.first_held, first_visible);
    lane.pages.resize(std::max(lane.end(), match.pages), kNoPage);
    for (int index = own; index < match.pages; ++index) {
      const PageId shared = index < first_visible ? kNoPage : table.nodes_[index]->pages[group];
      if (shared != kNoPage) groups_[group].use(shared);
      const PageId unfilled = std::exchange(lane.pages[index], shared);
      if (unfilled != kNoPage) groups_[group].unuse(unfilled);
    }
  }
  states_.resume_at(table.track_, table.tip());
}

int PagePool::cached_length(const PageTable& table, std::span<const TokenId> tokens, int reusable) {
  return find_match(table, with_lookahead(tokens, reusable)).pages * kPageTokens;
}

std::optional<int> PagePool::open(PageTable& table, std::span<const TokenId> tokens, int reusable) {
  TANDEM_ASSERT(table.nodes_.empty() && table.lanes_[0].pages.empty());
  const Match match = find_match(table, with_lookahead(tokens, reusable));
  const int length = static_cast<int>(tokens.size());
  const int reused = match.pages * kPageTokens;
  // It starts with as many narrow pages as it will always hold, lest it be preempted for them.
  const int window = groups() > 1 ? *options_.groups.back().window : 0;
  const int end = std::min(length, std::max(reused + 1, window));
  if (!fits(table, match, length, end)) return std::nullopt;
  states_.open(table.track_, (length - 1) / kPageTokens, match.known);
  take_over(table, match);
  const bool grown = grow(table, length, end);
  TANDEM_ASSERT(grown);
  return reused;
}

int PagePool::catch_up(PageTable& table, std::span<const TokenId> tokens, int reusable) {
  const Match match = find_match(table, with_lookahead(tokens, reusable));
  const int length = static_cast<int>(tokens.size());
  const int end = match.pages * kPageTokens + 1;
  if (match.pages > table.published() && fits(table, match, length, end)) {
    take_over(table, match);
    const bool grown = grow(table, length, end);
    TANDEM_ASSERT(grown);
  }
  return table.published() * kPageTokens;
}

bool PagePool::grow(PageTable& table, int tokens, int end) {
  for (int group = 0; group < groups(); ++group) {
    if (pages_wanted(group, tokens, end) > groups_[group].reach(table.lanes_[group].end()))
      return false;
  }
  for (int group = 0; group < groups(); ++group) {
    PageTable::Lane& lane = table.lanes_[group];
    while (lane.end() < pages_wanted(group, tokens, end)) {
      lane.pages.push_back(groups_[group].allocate(lane.end()));
    }
  }
  return true;
}

int PagePool::reach(const PageTable& table) const {
  int pages = std::numeric_limits<int>::max() / kPageTokens;
  for (int group = 0; group < groups(); ++group) {
    pages = std::min(pages, groups_[group].reach(table.lanes_[group].end()));
  }
  return pages * kPageTokens;
}

void PagePool::publish(PageTable& table, std::span<const TokenId> tokens, int computed) {
  if (!options_.prefix_cache) return;
  tokens = with_lookahead(tokens, computed);
  for (int index = table.published(); !page_tokens(tokens, index).empty(); ++index) {
    PrefixTree::Node* node =
        tree_.find_or_add(table.tip(), table.scope_, page_tokens(tokens, index));
    PrefixTree::hold(node);
    tree_.release(table.tip());
    table.nodes_.push_back(node);
    for (int group = 0; group < groups(); ++group) {
      const PageId own = table.lanes_[group].pages[index];
      if (node->pages[group] == kNoPage && own != kNoPage) groups_[group].adopt(node, own);
    }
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

bool PagePool::can_lend(int first, int end) const {
  return std::ranges::all_of(groups_, [&](const auto& group) { return group.reach(first) >= end; });
}

void PagePool::keep_pages(PageTable& table, const PageTables& kept, int first, int end) {
  const int count = divide_up(end, kPageTokens);
  for (int group = 0; group < groups(); ++group) {
    PageAllocator& allocator = groups_[group];
    std::vector<PageId>& pages = table.lanes_[group].pages;
    for (int index = first / kPageTokens; index < count; ++index) {
      allocator.use(kept[group][index]);
      if (index == std::ssize(pages)) {
        pages.push_back(kept[group][index]);
      } else {
        allocator.unuse(std::exchange(pages[index], kept[group][index]));
      }
    }
    for (; std::ssize(pages) > count; pages.pop_back()) allocator.unuse(pages.back());
  }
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

void PagePool::slide(PageTable& table, int position, int first_group) {
  for (int group = first_group; group < groups(); ++group) {
    int& first_held = table.lanes_[group].first_held;
    while (first_held < first_visible_page(group, position)) drop(table, group, first_held++);
  }
}

void PagePool::close(PageTable& table) {
  for (int group = 0; group < groups(); ++group) {
    PageTable::Lane& lane = table.lanes_[group];
    // Last page first, so that a prefix is evicted from its end.
    for (int index = lane.end() - 1; index >= lane.first_held; --index) drop(table, group, index);
    lane.pages.clear();
    lane.first_held = 0;
  }
  states_.close(table.track_);
  tree_.release(table.tip());
  table.nodes_.clear();
}

void PagePool::drop(PageTable& table, int group, int index) {
  PageAllocator& allocator = groups_[group];
  const PageId id = std::exchange(table.lanes_[group].pages[index], kNoPage);
  // If another sequence published the same tokens first, its page counts as just used; and if that
  // page has been evicted since, this one takes its place.
  if (index < table.published() && table.nodes_[index]->pages[group] != id) {
    PrefixTree::Node* node = table.nodes_[index];
    if (node->pages[group] == kNoPage) allocator.adopt(node, id);
    allocator.use(node->pages[group]);
    allocator.unuse(node->pages[group]);
  }
  allocator.unuse(id);
}

int PagePool::first_needed_page(CachePart part, int pages) const {
  return part == kSnapshotPart ? pages - 1 : first_visible_page(part, pages * kPageTokens);
}

std::vector<PrefixTree::Node*> PagePool::find_nodes(const CacheScope& scope,
                                                    std::span<const TokenId> tokens) {
  std::vector<PrefixTree::Node*> nodes;
  PrefixTree::Node* node = nullptr;
  for (int index = 0; !page_tokens(tokens, index).empty(); ++index) {
    node = tree_.find(node, scope, page_tokens(tokens, index));
    if (node == nullptr) break;
    nodes.push_back(node);
  }
  return nodes;
}

template <typename Body>
void PagePool::Restoring::for_each_page(const Body& body) {
  const int pages = static_cast<int>(nodes_.size());
  for (int group = 0; group < pool_.groups(); ++group) {
    for (int page = pages - 1; page >= pool_.first_needed_page(group, pages); --page) {
      if (has({page, group})) body(pool_.groups_[group], nodes_[page]->pages[group]);
    }
  }
}

PagePool::Restoring::Restoring(PagePool& pool, const CacheScope& scope,
                               std::span<const TokenId> tokens, int pages)
    : pool_(pool), nodes_(pages) {
  PrefixTree::Node* node = nullptr;
  for (int page = 0; page < pages; ++page)
    node = nodes_[page] = pool.tree_.find_or_add(node, scope, pool.page_tokens(tokens, page));
  PrefixTree::hold(node);
  for_each_page([](PageAllocator& allocator, PageId id) { allocator.use(id); });
}

PagePool::Restoring::~Restoring() {
  for_each_page([](PageAllocator& allocator, PageId id) { allocator.unuse(id); });
  pool_.tree_.release(nodes_.back());
}

std::optional<int> PagePool::Restoring::add(const Place& place) {
  TANDEM_ASSERT(place.page >= pool_.first_needed_page(place.part, static_cast<int>(nodes_.size())));
  PrefixTree::Node* node = nodes_[place.page];
  if (place.part == kSnapshotPart) return pool_.states_.add_snapshot(node);
  PageAllocator& allocator = pool_.groups_[place.part];
  if (allocator.reach(place.page) == place.page) return std::nullopt;
  const PageId id = allocator.allocate(place.page);
  allocator.adopt(node, id);
  return id;
}

void PagePool::check_invariants(std::span<const PageTable* const> tables) const {
  PrefixTree::Holders holders;
  for (const PageTable* table : tables) {
    const PrefixTree::Node* parent = nullptr;
    for (const PrefixTree::Node* node : table->nodes_) {
      TANDEM_ASSERT(node->key->parent == parent && node->key->scope == table->scope_);
      parent = node;
    }
    if (parent != nullptr) ++holders[parent];
  }
  for (int group = 0; group < groups(); ++group) {
    std::vector<int> users(groups_[group].size());
    for (const PageTable* table : tables) {
      const PageTable::Lane& lane = table->lanes_[group];
      TANDEM_ASSERT(table->published() <= lane.end());
      for (int index = 0; index < lane.end(); ++index) {
        const PageId id = lane.pages[index];
        TANDEM_ASSERT((id == kNoPage) == (index < lane.first_held));
        if (id == kNoPage) continue;
        TANDEM_ASSERT(options_.groups[group].shard_of(id) ==
                      options_.groups[group].shard_of(index));
        // A page that is still being written is nobody else's.
        TANDEM_ASSERT(++users[id] == 1 || index < table->published());
      }
    }
    groups_[group].check_invariants(users, holders);
  }
  states_.check_invariants(static_cast<int>(tables.size()), holders);
  tree_.check_invariants(std::move(holders));
}

}  // namespace tandem
