#include "cache/cache_group.h"

#include <algorithm>
#include <functional>
#include <limits>

namespace tandem {

std::vector<CacheGroup> group_by_window(std::vector<std::optional<int>> windows) {
  std::ranges::sort(windows, std::greater(), [](std::optional<int> window) {
    return window.value_or(std::numeric_limits<int>::max());
  });
  std::vector<CacheGroup> groups;
  for (const std::optional<int> window : windows) {
    if (groups.size() == kMostCacheGroups) break;
    if (groups.empty() || groups.back().window != window) groups.push_back({0, window});
  }
  if (groups.empty()) groups.emplace_back();
  return groups;
}

int group_for(std::span<const CacheGroup> groups, std::optional<int> window) {
  int group = static_cast<int>(groups.size()) - 1;
  while (group > 0 && !groups[group].covers(window)) --group;
  return group;
}

}  // namespace tandem
