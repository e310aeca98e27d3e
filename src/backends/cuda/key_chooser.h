#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "backends/cuda/handles.h"
#include "backends/cuda/queue.h"

namespace tandem::cuda {

// Lists the rows and pages for Backend::choose_keys.
class KeyChooser {
 public:
  KeyChooser(Queue& queue, const IndexShape& shape, int max_rows) : queue_(queue), shape_(shape) {
    rows_.reserve(max_rows);
  }

  void run(const Tensor& queries, const Tensor& weights, std::span<const RowPlace> places,
           const PagedCache& keys, const Tensor& chosen) {
    rows_.clear();
    pages_.clear();
    // Backwards, since a sequence's last row needs the pages of all the others.
    for (int row = queries.rows - 1; row >= 0; --row) {
      const auto [position, table] = places[row];
      if (!shape_.budget.leaves_some_out(position)) continue;
      const bool listed = !rows_.empty() && places[rows_.back().row].pages == table &&
                          rows_.back().position >= position;
      rows_.push_back(
          {row, position, listed ? rows_.back().table : static_cast<int>(pages_.size())});
      if (!listed) pages_.insert(pages_.end(), table, table + position / kPageTokens + 1);
    }
    if (rows_.empty()) return;
    pages_.resize(std::bit_ceil(pages_.size()));  // so that a graph serves many steps
    const auto wanted = static_cast<unsigned>(shape_.budget.tokens / shape_.budget.group);
    const int kept = std::max(kWarp, static_cast<int>(std::bit_ceil(wanted)));
    queue_.launch(
        ChooseKeysJob{on_device(queries), on_device(weights), queue_.list(rows_),
                      queue_.list(pages_), on_device(keys), shape_, kept, on_device(chosen)},
        {{static_cast<int>(rows_.size())},
         std::min(kept, kRowThreads),
         2 * kept * static_cast<int>(sizeof(std::uint64_t))});
  }

 private:
  Queue& queue_;
  IndexShape shape_;
  std::vector<ChoosingRow> rows_;
  std::vector<PageId> pages_;
};

}  // namespace tandem::cuda
