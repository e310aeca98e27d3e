#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace tandem {

// A repository in the Hugging Face cache, or one of its GGUF models.
struct Download {
  enum Kind { kModel, kAdapter, kDrafter, kIncomplete };

  std::string name;  // as resolve_model takes it
  Kind kind = kModel;
  std::uint64_t bytes = 0;
};

// In the order of their names.
std::vector<Download> list_downloads(const std::filesystem::path& cache);

struct Removal {
  std::uint64_t bytes = 0;
  std::vector<std::filesystem::path> paths;  // that models were loaded from lie within these
};

// Deletes every revision of one of those, and never anything outside the cache. Throws an Error if
// it is not there, or is being downloaded.
Removal remove_download(const std::filesystem::path& cache, const std::string& name);

}  // namespace tandem
