#include "draft/suffix_index.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

namespace tandem {

SuffixIndex::SuffixIndex(int expected_length)
    : buckets_(std::bit_ceil(3U * expected_length + 1), kNone) {
  states_.reserve(2 * expected_length + 1);
  edges_.reserve(3 * expected_length);
  states_.push_back({0, kNone, 0});
}

void SuffixIndex::append(TokenId token) {
  if (size_ > 0) states_[states_[last_].link].next = size_;
  const int whole = static_cast<int>(states_.size());
  ++size_;
  states_.push_back({size_, 0, size_});
  int parent = std::exchange(last_, whole);
  for (; parent != kNone && find_edge(parent, token) == nullptr; parent = states_[parent].link) {
    add_edge(parent, token, whole);
  }
  if (parent == kNone) return;
  const int seen = find_edge(parent, token)->to;
  const int link =
      states_[seen].length == states_[parent].length + 1 ? seen : split(parent, token, seen);
  states_[whole].link = link;
}

// Gives a state of their own to those of `state`'s suffixes that have just occurred again.
int SuffixIndex::split(int parent, TokenId token, int state) {
  const int shorter = static_cast<int>(states_.size());
  states_.push_back({states_[parent].length + 1, states_[state].link, states_[state].next});
  states_[state].link = shorter;
  for (int edge = states_[state].first_edge; edge != kNone; edge = edges_[edge].next_of_state) {
    add_edge(shorter, edges_[edge].token, edges_[edge].to);
  }
  for (; parent != kNone && find_edge(parent, token)->to == state; parent = states_[parent].link) {
    find_edge(parent, token)->to = shorter;
  }
  return shorter;
}

std::span<SuffixIndex::Match> SuffixIndex::find(std::span<Match> room) const {
  std::size_t count = 0;
  for (int state = states_[last_].link; state > 0 && count < room.size();
       state = states_[state].link) {
    room[count++] = {states_[state].length, states_[state].next};
  }
  return room.first(count);
}

SuffixIndex::Match SuffixIndex::follow(Cursor& cursor, TokenId token) {
  while (cursor.state > 0 && find_edge(cursor.state, token) == nullptr) {
    cursor.state = states_[cursor.state].link;
    cursor.length = std::min(cursor.length, states_[cursor.state].length);
  }
  if (const Edge* edge = find_edge(cursor.state, token)) cursor = {edge->to, cursor.length + 1};
  return {cursor.length, states_[cursor.state].next};
}

int& SuffixIndex::bucket(int state, TokenId token) {
  const std::uint64_t key =
      std::uint64_t{static_cast<unsigned>(state)} << 24 ^ static_cast<unsigned>(token);
  return buckets_[(key * 0x9e3779b97f4a7c15) >> 32 & (buckets_.size() - 1)];
}

SuffixIndex::Edge* SuffixIndex::find_edge(int state, TokenId token) {
  for (int edge = bucket(state, token); edge != kNone; edge = edges_[edge].next_in_bucket) {
    if (edges_[edge].from == state && edges_[edge].token == token) return &edges_[edge];
  }
  return nullptr;
}

void SuffixIndex::add_edge(int from, TokenId token, int to) {
  if (edges_.size() == buckets_.size()) {
    buckets_.assign(2 * buckets_.size(), kNone);
    for (int index = 0; Edge & edge : edges_) {
      edge.next_in_bucket = std::exchange(bucket(edge.from, edge.token), index++);
    }
  }
  const int index = static_cast<int>(edges_.size());
  edges_.push_back({from, token, to, std::exchange(bucket(from, token), index),
                    std::exchange(states_[from].first_edge, index)});
}

}  // namespace tandem
