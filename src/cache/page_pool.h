#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/token.h"
#include "cache/page_allocator.h"
#include "cache/state_pool.h"

namespace tandem {

// One sequence's pages and recurrent state. Only a PagePool changes it.
class PageTable {
 public:
  explicit PageTable(int adapter = 0, const Sha256& salt = {}) : scope_{adapter, salt} {}

  const CacheScope& scope() const { return scope_; }
  int adapter() const { return scope_.adapter; }
  StateId state() const { return track_.state; }
  // Pages that have left their group's window are kNoPage.
  PageTables pages() const;

 private:
  friend class PagePool;

  // Its pages in one group.
  struct Lane {
    std::vector<PageId> pages;
    int first_held = 0;

    int end() const { return static_cast<int>(pages.size()); }
  };

  PrefixTree::Node* tip() const { return nodes_.empty() ? nullptr : nodes_.back(); }
  int published() const { return static_cast<int>(nodes_.size()); }

  CacheScope scope_;
  std::array<Lane, kMostCacheGroups> lanes_;
  std::vector<PrefixTree::Node*> nodes_;  // of the published pages; the table holds the last
  StateTrack track_;
};

struct PagePoolOptions {
  std::vector<CacheGroup> groups;
  bool prefix_cache = true;
  StateCounts states;  // no more tables may be open than there are running states
  // 1 if what a page holds depends on the token that follows it too.
  int lookahead = 0;
};

// Deals out the page ids of every cache group; their bytes are the trunk's.
//
// A sequence takes its pages in the first group for all of its tokens at once, so that no prefill
// is begun that could not be finished. In the narrower groups it takes them as its rows come, so
// their pools need hold little more than a window for each sequence.
class PagePool {
 public:
  explicit PagePool(const PagePoolOptions& options);
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;

  // Makes room in the table for this many tokens, so that growing to them moves nothing.
  void reserve(PageTable& table, int tokens) const;
  // About how many of `tokens` open() would reuse now.
  int cached_length(const PageTable& table, std::span<const TokenId> tokens, int reusable);
  // Gives an empty table pages for `tokens`, with up to `reusable` tokens from the prefix cache.
  // Returns how many were reused, or nothing if there is no room.
  std::optional<int> open(PageTable& table, std::span<const TokenId> tokens, int reusable);
  // Takes over the pages, within `reusable` of the `tokens`, that others have published since the
  // table's own last one. Returns the tokens in all its published pages.
  int catch_up(PageTable& table, std::span<const TokenId> tokens, int reusable);
  // For a sequence of this many `tokens`, whose rows are about to reach position `end`. Returns
  // false, and takes nothing, if there is no room.
  bool grow(PageTable& table, int tokens, int end);
  // The furthest `end` that the table could grow to.
  int reach(const PageTable& table) const;
  // Offers the table's full pages, within the first `computed` of its `tokens`, to other sequences.
  void publish(PageTable& table, std::span<const TokenId> tokens, int computed);
  // For rows that have just been published: where to copy the state after the one at `position`, if
  // anywhere, and then which state they start from.
  StateId snapshot_after(PageTable& table, int position);
  StateId advance_state(PageTable& table) { return states_.advance(table.track_); }
  // Gives back the pages that no row from `position` on can see, from this group on.
  void slide(PageTable& table, int position, int first_group);
  void close(PageTable& table);

  // For rows that may be taken back: pages in every group for some indices of a table, and states.
  bool can_lend(int first, int end) const;
  PageId lend(int group, int index) { return groups_[group].allocate(index); }
  void take_back(int group, PageId id) { groups_[group].unuse(id); }
  StateId lend_state() { return states_.recurrent() ? states_.lend() : kNoState; }
  // Makes the table's pages from position `first` on those of `kept`, and ends it at position
  // `end`.
  void keep_pages(PageTable& table, const PageTables& kept, int first, int end);
  // `states` are those after each row from `first` on, of which the last one is kept. Each is the
  // table's own or among `lent`. Call it after publish().
  void keep_states(PageTable& table, int first, std::span<const StateId> states,
                   std::span<const StateId> lent);

  // For another tier of the prefix cache.
  struct Place {
    int page = 0;  // of a prefix
    CachePart part = 0;
  };
  class Restoring;
  // As much of `tokens` as the first `length` of them need to be looked up.
  std::span<const TokenId> with_lookahead(std::span<const TokenId> tokens, int length) const;
  // Empty if `tokens` are too few.
  PrefixTree::PageTokens page_tokens(std::span<const TokenId> tokens, int index) const;
  // A hit of this many pages needs the part from this one on.
  int first_needed_page(CachePart part, int pages) const;
  // Of the first pages, as far as the tree knows them. Valid until the pool changes.
  std::vector<PrefixTree::Node*> find_nodes(const CacheScope& scope,
                                            std::span<const TokenId> tokens);

  int groups() const { return static_cast<int>(groups_.size()); }
  const PageAllocator& group(int index) const { return groups_[index]; }
  int pages_in_use(int index = 0) const { return group(index).size() - group(index).available(); }
  const StatePool& states() const { return states_; }

  // Slow. `tables` must be all that are open, and nothing may be lent.
  void check_invariants(std::span<const PageTable* const> tables) const;

 private:
  // The longest prefix at whose end every kind of layer has what it needs.
  struct Match {
    PrefixTree::Node* tip = nullptr;
    int pages = 0;
    int known = 0;  // pages that the tree knows, whatever is left of them
  };

  int first_visible_page(int group, int position) const;
  // Empty unless a published page ends behind `position`.
  static StatePool::Nodes nodes_up_to(const PageTable& table, int position);
  Match find_match(const PageTable& table, std::span<const TokenId> tokens);
  // Whether the table could take the match, and then grow as far as given.
  bool fits(const PageTable& table, const Match& match, int tokens, int end) const;
  void take_over(PageTable& table, const Match& match);
  void drop(PageTable& table, int group, int index);

  PagePoolOptions options_;
  PrefixTree tree_;
  StatePool states_;
  std::vector<PageAllocator> groups_;
};

// Adds to the prefix cache what a hit of some `pages` of `tokens` needs. While it lasts, no part of
// that hit is evicted for another.
class PagePool::Restoring {
 public:
  Restoring(PagePool& pool, const CacheScope& scope, std::span<const TokenId> tokens, int pages);
  Restoring(const Restoring&) = delete;
  Restoring& operator=(const Restoring&) = delete;
  ~Restoring();

  bool has(const Place& place) const { return nodes_[place.page]->id_of(place.part) >= 0; }
  // Gives the page or the state, which the caller must fill at once, or nothing if there is no
  // room.
  std::optional<int> add(const Place& place);

 private:
  // Calls body(allocator, id) for the hit's pages that are there, the last first.
  template <typename Body>
  void for_each_page(const Body& body);

  PagePool& pool_;
  std::vector<PrefixTree::Node*> nodes_;  // it holds the last
};

}  // namespace tandem
