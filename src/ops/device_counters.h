#pragma once

#include <atomic>
#include <cstdint>

namespace tandem {

// What a GPU has done since it was opened. Any thread may read them.
struct DeviceCounters {
  std::atomic<std::uint64_t> graph_replays = 0;
  std::atomic<std::uint64_t> plain_batches = 0;  // of launches that were no graph
  std::atomic<std::uint64_t> fetched_bytes = 0;
};

}  // namespace tandem
