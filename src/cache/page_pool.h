#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/token.h"
#include "cache/prefix_tree.h"
#include "cache/state_pool.h"

namespace tandem {

// One sequence's pages and recurrent state. Only a PagePool changes it.
class PageTable {
 public:
  // Sequences share a prefix only under the same adapter.
  explicit PageTable(int adapter = 0) : adapter_(adapter) {}

  int adapter() const { return adapter_; }
  StateId state() const { return track_.state; }
  // Makes room for this many tokens, so that growing to them allocates nothing.
  void reserve(int tokens);
  // Indexed by position / kPageTokens. Pages that have left the window are kNoPage.
  std::span<const PageId> pages() const { return pages_; }

 private:
  friend class PagePool;

  PrefixTree::Node* tip() const { return nodes_.empty() ? nullptr : nodes_.back(); }

  int adapter_;
  std::vector<PageId> pages_;
  std::vector<PrefixTree::Node*> nodes_;  // of the published pages; the table holds the last
  int first_held_ = 0;
  StateTrack track_;
};

struct PagePoolOptions {
  int pages = 0;
  bool prefix_cache = true;
  std::optional<int> window;  // set if no layer looks further back
  StateCounts states;         // no more tables may be open than there are running states
  // 1 if a drafter has a layer in the pages, since each of its rows reads the following token.
  int lookahead = 0;
};

// Deals out page ids; their bytes are the trunk's. A page is free, in use, or cached: unused, but
// known to the prefix tree until it is evicted, least recently used first.
class PagePool {
 public:
  explicit PagePool(const PagePoolOptions& options);

  // About how many of `tokens` open() would reuse now.
  int cached_length(const PageTable& table, std::span<const TokenId> tokens, int reusable);
  // Gives an empty table pages for `tokens`, with up to `reusable` tokens from the prefix cache.
  // Returns how many were reused, or nothing if there is no room.
  std::optional<int> open(PageTable& table, std::span<const TokenId> tokens, int reusable);
  // Takes over the pages, within `reusable` of the `tokens`, that others have published since the
  // table's own last one. Returns the tokens in all its published pages.
  int catch_up(PageTable& table, std::span<const TokenId> tokens, int reusable);
  // Returns false if there is no room for the table to hold this many tokens.
  bool grow(PageTable& table, int tokens);
  // Offers the table's full pages, within the first `computed` of its `tokens`, to other sequences.
  void publish(PageTable& table, std::span<const TokenId> tokens, int computed);
  // For rows that have just been published: where to copy the state after the one at `position`, if
  // anywhere, and then which state they start from.
  StateId snapshot_after(PageTable& table, int position);
  StateId advance_state(PageTable& table) { return states_.advance(table.track_); }
  // Gives back the pages that no row from `position` on can see.
  void slide(PageTable& table, int position);
  void close(PageTable& table);

  // For drafts, whose rows may be taken back.
  int available() const { return static_cast<int>(free_.size()) + cached_; }
  PageId lend() { return allocate(); }
  void take_back(PageId id) { unuse(id); }
  StateId lend_state() { return states_.recurrent() ? states_.lend() : kNoState; }
  // Makes the table's pages from position `first` on those of `kept`, and ends it at position
  // `end`.
  void keep_pages(PageTable& table, std::span<const PageId> kept, int first, int end);
  // `states` are those after each row from `first` on, of which the last one is kept. Each is the
  // table's own or among `lent`. Call it after publish().
  void keep_states(PageTable& table, int first, std::span<const StateId> states,
                   std::span<const StateId> lent);

  int pages() const { return options_.pages; }
  int pages_in_use() const { return pages() - available(); }
  int cached_pages() const { return cached_; }
  std::uint64_t evictions() const { return evictions_; }
  const StatePool& states() const { return states_; }

 private:
  struct Page {
    int users = 0;
    PrefixTree::Node* node = nullptr;  // which it holds
    PageId older = kNoPage;            // among cached pages
    PageId newer = kNoPage;
  };

  int first_visible_page(int position) const;
  // As much of `tokens` as the first `length` of them need to be looked up.
  std::span<const TokenId> with_lookahead(std::span<const TokenId> tokens, int length) const;
  PrefixTree::PageTokens page_tokens(std::span<const TokenId> tokens, int index) const;
  // Empty unless a published page ends behind `position`.
  static StatePool::Nodes nodes_up_to(const PageTable& table, int position);
  int match(PageTable& table, std::span<const TokenId> tokens);
  PrefixTree::Node* find_next(const PageTable& table, PrefixTree::Node* parent,
                              std::span<const TokenId> tokens, int index);
  void append_node(PageTable& table, PrefixTree::Node* node);
  PageId allocate();
  void use(PageId id);
  void unuse(PageId id);
  void drop(PageTable& table, int index);
  void adopt(PrefixTree::Node* node, PageId id);

  PagePoolOptions options_;
  PrefixTree tree_;
  StatePool states_;
  std::vector<Page> pages_;
  std::vector<PageId> free_;  // a stack, so that memory already touched is used again first
  PageId oldest_ = kNoPage;
  PageId newest_ = kNoPage;
  int cached_ = 0;
  std::uint64_t evictions_ = 0;
};

}  // namespace tandem
