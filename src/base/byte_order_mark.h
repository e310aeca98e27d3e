#pragma once

#include <string>
#include <string_view>

namespace tandem {

// Editors on Windows may start a file of UTF-8 with one.
inline std::string without_byte_order_mark(std::string text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  if (text.starts_with(kMark)) text.erase(0, kMark.size());
  return text;
}

}  // namespace tandem
