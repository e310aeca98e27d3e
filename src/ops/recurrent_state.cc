#include "ops/recurrent_state.h"

#include <algorithm>

namespace tandem {

// Only a snapshot is ever named by two runs, so it is enough to keep a run that takes one apart
// from others that take or restore one.
std::size_t count_independent(std::span<const StateRun> runs, std::span<const StateId> snapshots) {
  bool written = false;
  bool read = false;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const StateRun& run = runs[i];
    const bool reads = run.from != run.to && run.from != kNoState;
    const bool writes = std::ranges::any_of(snapshots.subspan(run.first_row, run.rows),
                                            [](StateId id) { return id != kNoState; });
    if ((written && (reads || writes)) || (read && writes)) return i;
    written |= writes;
    read |= reads;
  }
  return runs.size();
}

}  // namespace tandem
