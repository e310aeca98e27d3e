#pragma once

#include <cstdlib>
#include <filesystem>
#include <optional>

namespace tandem {

// Nothing unless it is absolute, as the XDG specification asks.
inline std::optional<std::filesystem::path> path_in_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || value[0] != '/') return std::nullopt;
  return value;
}

}  // namespace tandem
