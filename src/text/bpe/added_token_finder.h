#pragma once

#include <bitset>
#include <cstddef>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "text/tokenizer.h"

namespace tandem::bpe {

// Cuts a text at its added tokens: the leftmost first, and there the longest.
class AddedTokenFinder {
 public:
  // Gets a token, or null and the byte range of the text between tokens.
  using Visitor = std::function<void(const AddedToken* token, std::size_t begin, std::size_t end)>;

  // `token` must outlive the finder.
  void add(std::string_view spelling, const AddedToken& token);
  bool empty() const { return first_bytes_.none(); }

  // An empty `filter` allows every token.
  void split(std::string_view text, const AddedTokenFilter& filter, const Visitor& visit) const;

 private:
  struct Node {
    std::vector<std::pair<char, std::size_t>> children;
    const AddedToken* token = nullptr;
  };

  struct Match {
    const AddedToken* token = nullptr;
    std::size_t end = 0;
  };

  // 0, the root, if there is none.
  std::size_t child(std::size_t node, char byte) const;
  Match longest_at(std::string_view text, std::size_t begin, const AddedTokenFilter& filter) const;

  std::vector<Node> trie_{1};
  std::bitset<256> first_bytes_;
};

}  // namespace tandem::bpe
