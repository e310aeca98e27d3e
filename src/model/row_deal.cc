#include "model/row_deal.h"

#include <algorithm>

namespace tandem {

RowDeal::RowDeal(const ContextGroup& group, int max_rows, ReadRows read_rows)
    : group_(group), read_rows_(read_rows), rows_(group.size) {
  for (std::vector<int>& rows : rows_) rows.reserve(max_rows);
}

void RowDeal::deal(const Step& step) {
  for (std::vector<int>& rows : rows_) rows.clear();
  next_extra_ = 0;
  const auto& rows = step.rows;
  const auto loose = std::ranges::count_if(rows, [&](const auto& row) { return !is_kept(row); });
  dealt_ = group_.size > 1 && loose >= std::max(group_.size, group_.least_rows);
  for (int first = 0, end = 1; first < std::ssize(rows); first = end++) {
    if (!dealt_ || is_kept(rows[first])) {
      rows_[0].push_back(first);
      continue;
    }
    while (end < std::ssize(rows) && rows[end].sequence == rows[first].sequence &&
           !is_kept(rows[end])) {
      ++end;
    }
    deal_run(first, end - first);
  }
}

void RowDeal::deal_run(int first, int count) {
  const int members = group_.size;
  const int extra = count % (2 * members);
  for (int piece = 0; piece < 2 * members; ++piece) {
    const bool front = piece < members;
    const int member = front ? piece : 2 * members - 1 - piece;
    const int turn = (member - next_extra_ + members) % members + (front ? 0 : members);
    const int end = first + count / (2 * members) + (turn < extra ? 1 : 0);
    while (first < end) rows_[member].push_back(first++);
  }
  next_extra_ = (next_extra_ + extra) % members;
}

}  // namespace tandem
