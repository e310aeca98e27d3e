#pragma once

#include <cstdint>
#include <vector>

#include "cache/page_pool.h"

namespace tandem {

// What the scheduler knows of a request: the tokens that are known, and how many are computed.
struct Sequence {
  std::uint64_t id = 0;  // counts up in order of arrival
  std::vector<TokenId> tokens;
  int max_length = 0;  // at which it ends
  int first_read = 0;  // logits are needed from this position on
  int priority = 0;    // the lower goes first

  bool running = false;  // it holds pages
  bool preempted = false;
  bool leaving = false;  // once its steps have ended
  int steps_under_way = 0;
  std::uint64_t last_step = 0;  // that had rows of it
  int computed = 0;             // until it runs, a guess at what the prefix cache will give
  int cached_tokens = 0;        // taken from the prefix cache, before any preemption
  PageTable table;

  int known() const { return static_cast<int>(tokens.size()); }
  int rows_left() const { return known() - computed; }
};

}  // namespace tandem
