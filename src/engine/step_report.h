#pragma once

#include <cstdint>
#include <functional>

#include "engine/draft_counts.h"

namespace tandem {

// What a step did, and how it left the engine. It has no rows if it only dropped requests.
struct StepReport {
  int decode_rows = 0;
  int prefill_rows = 0;
  ByDrafter<DraftCount> drafts{};
  int started_sequences = 0;  // whose first rows these were
  bool failed = false;

  double expected_seconds = 0;
  double schedule_seconds = 0;
  double forward_seconds = 0;  // in the layers and the head, on all stages together
  double sampling_seconds = 0;
  double drafting_seconds = 0;
  double removal_seconds = 0;   // of requests that have ended
  std::int64_t sent_bytes = 0;  // between ranks

  int running = 0;
  int waiting = 0;
  std::int64_t kv_tokens = 0;
  std::int64_t kv_tokens_in_use = 0;
  std::int64_t kv_tokens_cached = 0;  // unused, but kept for the prefix cache
  std::uint64_t preemptions = 0;      // since the start

  double seconds() const {
    return schedule_seconds + forward_seconds + sampling_seconds + drafting_seconds;
  }
};

// Runs on the engine's thread: it must be quick, must not throw, and must own what it uses.
using StepObserver = std::function<void(const StepReport&)>;

}  // namespace tandem
