#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cache/prefix_tree.h"
#include "draft/copied_chain.h"

namespace tandem {

// The latest replies, in a fixed amount of memory, to be found by their n-grams. Like a cached
// prefix, a reply is found only from its own scope.
class ReplyIndex {
 public:
  static constexpr int kLongestKey = 8;

  // `capacity` is in tokens, and a power of two.
  explicit ReplyIndex(int capacity = 1 << 18);

  void add(const CacheScope& scope, std::span<const TokenId> text);
  // Where the end of `tokens` has occurred last, preferring a long match. Valid until the next
  // call.
  std::optional<TextMatch> find(const CacheScope& scope, std::span<const TokenId> tokens);

 private:
  static constexpr TokenId kBoundary = -1;
  static constexpr std::array kKeyLengths = {kLongestKey, 3};

  struct Slot {
    std::uint64_t scope = 0;
    std::int64_t next = 0;  // the position behind the n-gram
  };

  Slot& slot_for(std::uint64_t scope, std::span<const TokenId> key);
  // What has been overwritten reads as a boundary.
  TokenId at(std::int64_t position) const;

  std::vector<TokenId> ring_;
  std::int64_t end_ = 0;  // counts all that was ever added
  std::vector<Slot> slots_;
  std::array<TokenId, DraftTree::kMostDepth> following_{};
};

}  // namespace tandem
