#pragma once

#include <span>
#include <vector>

#include "model/peers.h"
#include "model/step.h"

namespace tandem {

// The ranks that run the same layers on different rows.
struct ContextGroup {
  int size = 1;
  int member = 0;
  int least_rows = 1;  // fewer are not worth the traffic
  Peers* peers = nullptr;
  std::int64_t most_partial_bytes = 0;  // that a layer of a sharded cache may exchange in a step
};

// Which of a step's rows each member of a group computes. Every member works it out alike.
//
// A sequence's rows are cut into twice as many pieces as there are members. Member m takes the m-th
// from the front and the m-th from the back, which evens out the work of attention. Left-over rows
// go round, so no member has two more than another, and nothing is padded.
class RowDeal {
 public:
  enum class ReadRows { kDealt, kKeptByFirst };

  RowDeal(const ContextGroup& group, int max_rows, ReadRows read_rows = ReadRows::kDealt);

  void deal(const Step& step);
  // If not, the step is too small, and all of it is each member's.
  bool dealt() const { return dealt_; }
  // In ascending order.
  std::span<const int> rows_of(int member) const { return rows_[dealt_ ? member : 0]; }
  std::span<const int> own_rows() const { return rows_of(group_.member); }
  const ContextGroup& group() const { return group_; }

 private:
  bool is_kept(const Step::Row& row) const {
    return row.read && read_rows_ == ReadRows::kKeptByFirst;
  }
  void deal_run(int first, int count);

  ContextGroup group_;
  ReadRows read_rows_;
  bool dealt_ = false;
  int next_extra_ = 0;  // the member that takes the next left-over row
  std::vector<std::vector<int>> rows_;
};

}  // namespace tandem
