#pragma once

#include <cstdint>
#include <vector>

#include "base/token.h"
#include "cache/cache_group.h"
#include "ops/paged_cache.h"

namespace tandem {

// One pass through the model. Prefill and decode are not modes: they are rows.
//
// In each layer every row's keys and values are cached before any row attends, so a row may read
// pages that another sequence fills in the same step. Recurrent states change in the order of the
// rows, and a sequence's rows are consecutive.
struct Step {
  struct Row {
    TokenId token = 0;
    int position = 0;
    int sequence = 0;             // an index into `sequences`
    bool read = false;            // its logits are needed
    StateId snapshot = kNoState;  // gets a copy of the recurrent state as this row leaves it
  };
  struct Sequence {
    std::uint64_t id = 0;
    PageTables pages;
    int adapter = 0;  // counted from 1
    // Its recurrent state, which is first set to `resumed`, or to zeros if that is kNoState.
    // Resuming from a snapshot is how a prefix is reused, and how rows are taken back.
    StateId state = kNoState;
    StateId resumed = kNoState;
  };

  // A branch of a draft is a sequence of its own, whose last page starts as a copy of its parent's,
  // so that it finds its ancestors where a chain would have put them.
  struct Fork {
    int group = 0;
    PageCopy copy;
  };

  void clear() {
    rows.clear();
    sequences.clear();
    forks.clear();
  }
  // Asserts, in time linear in the rows, that they are in order and have their own pages.
  void check_invariants(std::span<const CacheGroup> groups) const;

  std::vector<Row> rows;
  std::vector<Sequence> sequences;
  std::vector<Fork> forks;  // made in order, once a layer has cached the rows
};

}  // namespace tandem
