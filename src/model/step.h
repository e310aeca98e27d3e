#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"
#include "kernels/layout.h"

namespace tandem {

// One pass through the model. Prefill and decode are not modes: they are rows.
//
// In each layer every row's keys and values are cached before any row attends, so a row may read
// pages that another sequence fills in the same step.
struct Step {
  struct Row {
    TokenId token = 0;
    int position = 0;
    int sequence = 0;   // an index into `sequences`
    bool read = false;  // its logits are needed
  };
  struct Sequence {
    std::uint64_t id = 0;
    std::span<const PageId> pages;
  };

  std::vector<Row> rows;
  std::vector<Sequence> sequences;
};

}  // namespace tandem
