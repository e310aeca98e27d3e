#pragma once

// Under ASan a test takes ten times as long, so the slowest take a share of their cases there.

#include <cstdlib>
#include <ranges>
#include <vector>

namespace tandem {

// Always true without ASan. With it, a hexadecimal TANDEM_TURN picks one index in `turns`.
inline bool is_in_share([[maybe_unused]] int index, [[maybe_unused]] int turns) {
#ifdef __SANITIZE_ADDRESS__
  if (const char* turn = std::getenv("TANDEM_TURN"); turn != nullptr && *turn != 0)
    return (index + std::strtoul(turn, nullptr, 16)) % turns == 0;
#endif
  return true;
}

template <std::ranges::range Cases>
auto share_of(const Cases& cases, int turns) {
  std::vector<std::ranges::range_value_t<Cases>> share;
  for (int index = 0; const auto& each : cases) {
    if (is_in_share(index++, turns)) share.push_back(each);
  }
  return share;
}

}  // namespace tandem
