#pragma once

#include <cstdint>
#include <vector>

#include "ops/host.h"
#include "ops/tensor.h"

namespace tandem {

// The sums of products of a matrix's inputs over many rows: X^T X, which says how much each error
// of its weights harms its outputs.
class InputMoments {
 public:
  static std::size_t bytes_with_pairs(int inputs);

  // Without `pairs`, it keeps only the squares.
  InputMoments(int inputs, bool pairs);

  void add(Host& host, const Activations& x);
  // After the last rows.
  void finish(Host& host);

  // Whole groups.
  int size() const { return static_cast<int>(squares_.size()); }
  std::int64_t rows() const { return rows_; }
  std::span<const float> squares() const { return squares_; }
  bool has_pairs() const { return !pairs_.empty(); }
  float pair(int i, int j) const {
    if (i < j) std::swap(i, j);
    return pairs_[panel_start(j / kPanel) + (i - j / kPanel * kPanel) * kPanel + j % kPanel];
  }

 private:
  // A panel has its columns of every row from the diagonal down.
  std::size_t panel_start(std::size_t panel) const {
    return (2 * squares_.size() + kPanel - panel * kPanel) * panel / 2 * kPanel;
  }

  bool wants_pairs_;
  std::int64_t rows_ = 0;
  std::vector<float> squares_;
  std::vector<float> pairs_;
  std::vector<float> waiting_;  // rows that are not in `pairs_` yet
};

}  // namespace tandem
