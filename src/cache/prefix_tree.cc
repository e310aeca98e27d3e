#include "cache/prefix_tree.h"

#include <algorithm>

#include "base/check.h"

namespace tandem {
namespace {

PrefixTree::Key make_key(PrefixTree::Node* parent, const CacheScope& scope,
                         PrefixTree::PageTokens tokens) {
  PrefixTree::Key key{parent, scope};
  std::ranges::copy(tokens, key.tokens.begin());
  return key;
}

}  // namespace

PrefixTree::Node* PrefixTree::find(Node* parent, const CacheScope& scope, PageTokens tokens) {
  const auto found = nodes_.find(make_key(parent, scope, tokens));
  return found == nodes_.end() ? nullptr : &found->second;
}

PrefixTree::Node* PrefixTree::find_or_add(Node* parent, const CacheScope& scope,
                                          PageTokens tokens) {
  const auto [entry, added] = nodes_.try_emplace(make_key(parent, scope, tokens));
  if (added) {
    entry->second.key = &entry->first;
    hold(parent);
  }
  return &entry->second;
}

void PrefixTree::hold(Node* node) {
  if (node != nullptr) ++node->holders;
}

void PrefixTree::release(Node* node) {
  TANDEM_ASSERT(node == nullptr || node->holders > 0);
  while (node != nullptr && --node->holders == 0) {
    const Key key = *node->key;
    nodes_.erase(key);
    node = key.parent;
  }
}

void PrefixTree::check_invariants(Holders holders) const {
  for (const auto& [key, node] : nodes_) {
    if (key.parent != nullptr) ++holders[key.parent];
  }
  // Nothing is held that is not in the tree, and nothing is in it that is not held.
  TANDEM_ASSERT(holders.size() == nodes_.size());
  for (const auto& [key, node] : nodes_) {
    TANDEM_ASSERT(node.key == &key && node.holders == holders[&node] && node.holders > 0);
  }
}

}  // namespace tandem
