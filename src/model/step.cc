#include "model/step.h"

#include "base/check.h"

namespace tandem {

void Step::check_invariants(std::span<const CacheGroup> groups) const {
  const auto is_page = [&](std::size_t group, PageId id) {
    return id >= 0 && id < groups[group].pages;
  };
  const Row* before = nullptr;
  for (const Row& row : rows) {
    TANDEM_ASSERT(row.sequence < std::ssize(sequences));
    TANDEM_ASSERT(before == nullptr || row.sequence > before->sequence ||
                  (row.sequence == before->sequence && row.position == before->position + 1));
    const std::size_t page = row.position / kPageTokens;
    for (std::size_t group = 0; group < groups.size(); ++group) {
      const std::span<const PageId> table = sequences[row.sequence].pages[group];
      TANDEM_ASSERT(page < table.size() && is_page(group, table[page]));
    }
    before = &row;
  }
  for (const auto& [group, copy] : forks) {
    TANDEM_ASSERT(is_page(group, copy.from) && is_page(group, copy.to) && copy.from != copy.to);
  }
}

}  // namespace tandem
