#pragma once

#include <bit>
#include <span>
#include <vector>

#include "model/step.h"

namespace tandem {

// Room for the page tables of branches: see Step::Fork.
class BranchTables {
 public:
  explicit BranchTables(int most) : tables_(most) {
    for (std::vector<PageId>& table : tables_) table.reserve(kUsualPages);
  }

  int size() const { return used_; }
  void clear() { used_ = 0; }

  // The table, in one cache group, of a branch that parts from `parent` at `position` and goes on
  // in `own` pages.
  std::span<const PageId> open(int group, std::span<const PageId> parent, int position,
                               std::span<const PageId> own, Step& step) {
    const std::size_t shared = position / kPageTokens;
    std::vector<PageId>& table = tables_[used_++];
    table.reserve(std::bit_ceil(shared + own.size()));
    table.assign(parent.begin(), parent.begin() + shared);
    table.insert(table.end(), own.begin(), own.end());
    if (position % kPageTokens != 0) {
      step.forks.push_back({group, {parent[shared], own.front(), position % kPageTokens}});
    }
    return table;
  }

 private:
  static constexpr int kUsualPages = 256;

  std::vector<std::vector<PageId>> tables_;
  int used_ = 0;
};

}  // namespace tandem
