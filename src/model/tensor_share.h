#pragma once

// Tensor parallelism: which outputs of a matrix each rank of a group computes. Every member works
// it out alike.

#include <optional>
#include <vector>

#include "model/peers.h"
#include "ops/paged_cache.h"

namespace tandem {

struct Interval {
  int first = 0;
  int end = 0;

  int size() const { return end - first; }
  Interval operator*(int factor) const { return {first * factor, end * factor}; }
  Interval operator+(int offset) const { return {first + offset, end + offset}; }
  bool operator==(const Interval&) const = default;
};

// Of columns, or of heads.
struct Split {
  std::vector<Interval> sent;  // by member; none if each computes all
  // What this member computes. That is what it sends, or if it has nothing to send a copy of
  // another's, so that no matrix is ever empty.
  Interval own;

  bool is_whole() const { return sent.empty(); }
  Split operator*(int factor) const;
};

struct HeadSplit {
  Split query_heads;
  Interval cache_heads;  // that this member's read; others may hold them too
};

struct TensorShare {
  std::vector<int> weights{1};  // of the members' shares
  int member = 0;

  int members() const { return static_cast<int>(weights.size()); }
  // At multiples of `grain`.
  Split split(int count, int grain) const;
  // A matrix's, in whole panels. One with very few is not worth an exchange.
  Split split_outputs(int outputs, int inputs) const;
  // So that queries, keys and values are whole panels, and outputs whole groups.
  HeadSplit split_heads(const HeadShape& shape) const;

  auto operator<=>(const TensorShare&) const = default;
};

struct TensorGroup {
  TensorShare share;
  Peers* peers = nullptr;
};

// The fewest things of this size that make whole panels.
int panel_grain(int size);
// Adds those that hold `outputs`, which start one.
void add_panels(std::vector<int>& panels, Interval outputs);
// For StoredMatrix::chosen_panels. A gated matrix has two outputs for each column.
std::vector<int> own_panels(const Split& columns, bool gated = false);

}  // namespace tandem
