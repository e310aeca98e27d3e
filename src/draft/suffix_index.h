#pragma once

#include <span>
#include <vector>

#include "base/token.h"

namespace tandem {

// Finds where the end of a growing text has occurred before. It is a suffix automaton, so a token
// takes constant time on average, whatever the text.
class SuffixIndex {
 public:
  struct Match {
    int length = 0;
    int next = 0;  // the position behind an earlier occurrence; a recent one, as a rule
  };

  // How far another text, which is read a token at a time, matches.
  struct Cursor {
    int state = 0;
    int length = 0;
  };

  // It allocates only once the text is longer than this.
  explicit SuffixIndex(int expected_length);

  int size() const { return size_; }
  void append(TokenId token);
  // The longest match first, then ever shorter ones that have further occurrences.
  std::span<Match> find(std::span<Match> room) const;
  // Reads a token of that other text, and returns the longest match of its end in this one.
  Match follow(Cursor& cursor, TokenId token);

 private:
  static constexpr int kNone = -1;

  // The suffixes that end at just the same positions.
  struct State {
    int length;  // of the longest
    int link;    // to the state of the next shorter ones
    int next;    // as in Match
    int first_edge = kNone;
  };
  struct Edge {
    int from;
    TokenId token;
    int to;
    int next_in_bucket;
    int next_of_state;
  };

  int& bucket(int state, TokenId token);
  Edge* find_edge(int state, TokenId token);
  void add_edge(int from, TokenId token, int to);
  int split(int parent, TokenId token, int state);

  std::vector<State> states_;
  std::vector<Edge> edges_;
  std::vector<int> buckets_;
  int last_ = 0;
  int size_ = 0;
};

}  // namespace tandem
