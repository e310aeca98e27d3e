#pragma once

#include <ctime>
#include <string>

namespace tandem::ollama {

// As RFC 3339 has it.
inline std::string timestamp(std::time_t time) {
  std::tm parts{};
  ::gmtime_r(&time, &parts);
  char text[32];
  return {text, std::strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts)};
}

}  // namespace tandem::ollama
