#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

namespace tandem {

enum class LogLevel { kInfo, kWarning, kError };

// Escapes control characters, so that outside text can neither forge a line nor drive a terminal.
// Those in `kept` stay as they are.
std::string printable(std::string_view text, std::string_view kept = "");

// Sends the log to standard error, and drops lines below `level`.
void start_log(LogLevel level);
// Writes one line, whatever `message` holds.
void log_line(LogLevel level, std::string_view message);

template <typename... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void log_error(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::kError, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tandem
