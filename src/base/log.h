#pragma once

#include <fmt/core.h>

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace tandem {

enum class LogLevel { kInfo, kWarning, kError };

// Escapes control characters, so that outside text can neither forge a line nor drive a terminal.
// Those in `kept` stay as they are.
std::string printable(std::string_view text, std::string_view kept = "");

enum class LogFormat { kText, kJson };

// Sends the log to standard error, and drops lines below `level`. Unless that is a terminal, a
// thread writes them: a reader that stalls loses lines, and blocks nobody.
void start_log(LogLevel level, LogFormat format = LogFormat::kText);
// For a process whose parent logs for it: each line is `prefix`, the level and the message, and is
// written to standard output at once.
void start_relayed_log(const std::string& prefix);
// Writes the line that a failing program ends with, after all others.
void log_failure(std::string_view message);
// Writes one line, whatever `message` holds.
void log_line(LogLevel level, std::string_view message);

struct LogField {
  std::string_view name;
  std::variant<std::string, double> value;
};

// Writes `message name=value ...`, or in JSON a member for each field. A value that is more than a
// word is quoted, so that it cannot pose as further fields.
void log_event(std::string_view message, std::span<const LogField> fields);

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
