#include "base/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <cmath>
#include <nlohmann/json.hpp>

namespace tandem {
namespace {

constexpr const char* kJsonLogger = "tandem-json";

spdlog::level::level_enum to_spdlog(LogLevel level) {
  if (level == LogLevel::kInfo) return spdlog::level::info;
  return level == LogLevel::kWarning ? spdlog::level::warn : spdlog::level::err;
}

std::string as_json(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

void write(LogLevel level, std::string_view message, std::initializer_list<LogField> fields) {
  const bool json = spdlog::default_logger_raw()->name() == kJsonLogger;
  const auto spell = [&](std::string_view text) { return json ? as_json(text) : printable(text); };
  std::string line = (json ? R"("message":)" : "") + spell(message);
  for (const auto& [name, value] : fields) {
    line += json ? fmt::format(",{}:", as_json(name)) : fmt::format(" {}=", name);
    if (const double* number = std::get_if<double>(&value)) {
      line += fmt::format("{}", std::round(*number * 10) / 10);
    } else {
      line += spell(std::get<std::string_view>(value));
    }
  }
  spdlog::log(to_spdlog(level), "{}", line);
}

}  // namespace

std::string printable(std::string_view text, std::string_view kept) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const auto next = static_cast<unsigned char>(i + 1 < text.size() ? text[i + 1] : 0);
    if (byte == 0xc2 && next >= 0x80 && next < 0xa0) {  // U+0080 to U+009F are controls too
      result += fmt::format("\\x{:02x}", next);
      ++i;
    } else if ((byte < 0x20 || byte == 0x7f) && kept.find(text[i]) == std::string_view::npos) {
      result += fmt::format("\\x{:02x}", byte);
    } else {
      result += text[i];
    }
  }
  return result;
}

void start_log(LogLevel level, LogFormat format) {
  const bool json = format == LogFormat::kJson;
  spdlog::set_default_logger(std::make_shared<spdlog::logger>(
      json ? kJsonLogger : "tandem", std::make_shared<spdlog::sinks::stderr_color_sink_mt>()));
  spdlog::set_pattern(json ? R"({"timestamp":"%Y-%m-%dT%H:%M:%S.%e%z","level":"%l",%v})"
                           : "%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");
  spdlog::set_level(to_spdlog(level));
}

void log_line(LogLevel level, std::string_view message) { write(level, message, {}); }

void log_event(std::string_view message, std::initializer_list<LogField> fields) {
  write(LogLevel::kInfo, message, fields);
}

}  // namespace tandem
