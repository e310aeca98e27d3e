#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <map>
#include <memory_resource>
#include <span>

#include "base/sha256.h"
#include "base/token.h"
#include "cache/cache_group.h"

namespace tandem {

constexpr PageId kNoPage = -1;

// Sequences share prefixes only within one scope.
struct CacheScope {
  int adapter = 0;
  Sha256 salt{};

  std::strong_ordering operator<=>(const CacheScope&) const = default;
};

// The prefixes that have been computed, with a node for each full page of tokens. Keys are the
// tokens themselves, so no hash collision can ever serve one prompt another's cache.
class PrefixTree {
 public:
  struct Node;
  // A page's tokens, and the one behind them if what the page holds depends on that too.
  using PageTokens = std::span<const TokenId>;

  struct Key {
    Node* parent = nullptr;  // null for a sequence's first page
    CacheScope scope;
    std::array<TokenId, kPageTokens + 1> tokens{};

    std::strong_ordering operator<=>(const Key&) const = default;
  };

  struct Node {
    // In each cache group. A node outlives its pages while it leads to others: a sliding window
    // needs only the last ones.
    std::array<PageId, kMostCacheGroups> pages{kNoPage, kNoPage, kNoPage, kNoPage};
    StateId snapshot = kNoState;  // of the recurrent state at the page's end
    int holders = 0;              // its children, and callers of hold()
    const Key* key = nullptr;

    // The page or the state, which is negative if there is none.
    int id_of(CachePart part) const { return part == kSnapshotPart ? snapshot : pages[part]; }
  };

  using Holders = std::map<const Node*, int>;

  Node* find(Node* parent, const CacheScope& scope, PageTokens tokens);
  // The caller must hold a new node.
  Node* find_or_add(Node* parent, const CacheScope& scope, PageTokens tokens);
  static void hold(Node* node);
  // Removes the node once nothing holds it, and so on upwards. Both accept null.
  void release(Node* node);

  std::size_t size() const { return nodes_.size(); }
  // Slow. `holders` are each node's, other than its children.
  void check_invariants(Holders holders) const;

 private:
  std::pmr::unsynchronized_pool_resource memory_;
  std::pmr::map<Key, Node> nodes_{&memory_};
};

}  // namespace tandem
