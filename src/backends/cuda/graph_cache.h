#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backends/cuda/driver.h"

namespace tandem::cuda {

// Runs batches of launches, and replays those that keep coming back as CUDA graphs.
class GraphCache {
 public:
  explicit GraphCache(Driver& driver) : driver_(driver) {}
  GraphCache(const GraphCache&) = delete;
  GraphCache& operator=(const GraphCache&) = delete;
  ~GraphCache();

  // Returns whether a graph ran them. Earlier ones must have ended.
  bool run(std::span<const Launch> launches);

 private:
  struct Entry {
    std::vector<Launch> launches;
    int runs = 0;
    std::uint64_t last_use = 0;
    std::optional<Graph> graph;
  };

  Entry& find(std::span<const Launch> launches);

  Driver& driver_;
  std::vector<Entry> entries_;
  std::uint64_t uses_ = 0;
};

}  // namespace tandem::cuda
