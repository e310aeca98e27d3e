#pragma once

#include <filesystem>
#include <optional>

namespace tandem {

struct PrefixFolderOptions {
  std::optional<std::filesystem::path> path;  // without one, prefixes stay in memory
  std::optional<double> gib;                  // the most that it may take
};

}  // namespace tandem
