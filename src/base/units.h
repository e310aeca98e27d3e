#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>

namespace tandem {

// Such as "256.6 MiB".
inline std::string format_bytes(std::uint64_t bytes) {
  if (bytes >= 1 << 30) return fmt::format("{:.1f} GiB", bytes / double{1 << 30});
  if (bytes >= 1 << 20) return fmt::format("{:.1f} MiB", bytes / double{1 << 20});
  return fmt::format("{:.1f} KiB", bytes / double{1 << 10});
}

// Such as "134.5 M".
inline std::string format_count(double count) {
  if (count >= 1e9) return fmt::format("{:.2f} B", count / 1e9);
  if (count >= 1e6) return fmt::format("{:.1f} M", count / 1e6);
  return fmt::format("{:.0f}", count);
}

}  // namespace tandem
