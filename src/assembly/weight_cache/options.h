#pragma once

#include <filesystem>
#include <optional>

namespace tandem {

// What is left out follows from each host's own environment and disk.
struct WeightCacheOptions {
  bool enabled = false;
  std::optional<std::filesystem::path> folder;
  std::optional<double> gib;  // the most that it may take; 0 turns it off
};

}  // namespace tandem
