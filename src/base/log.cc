#include "base/log.h"

#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/line_writer.h"

namespace tandem {
namespace {

constexpr const char* kJsonLogger = "tandem-json";

constexpr std::size_t kMaxWaitingBytes = 4 << 20;

bool logs_json() { return spdlog::default_logger_raw()->name() == kJsonLogger; }

class BackgroundSink final : public spdlog::sinks::base_sink<std::mutex> {
  void sink_it_(const spdlog::details::log_msg& message) override {
    if (lost_ > 0) {
      const std::string note = fmt::format("{} lines were lost, as nobody read them", lost_);
      const std::string payload = logs_json() ? fmt::format(R"("message":"{}")", note) : note;
      if (send({message.logger_name, spdlog::level::warn, payload})) lost_ = 0;
    }
    if (!send(message)) ++lost_;
  }
  void flush_() override {}

  bool send(const spdlog::details::log_msg& message) {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    return writer_.write({line.data(), line.size()});
  }

  LineWriter writer_{STDERR_FILENO, kMaxWaitingBytes};
  std::size_t lost_ = 0;
};

spdlog::sink_ptr make_sink() {
  if (::isatty(STDERR_FILENO) == 0) return std::make_shared<BackgroundSink>();
  return std::make_shared<spdlog::sinks::stderr_color_sink_mt>();
}

spdlog::level::level_enum to_spdlog(LogLevel level) {
  if (level == LogLevel::kInfo) return spdlog::level::info;
  return level == LogLevel::kWarning ? spdlog::level::warn : spdlog::level::err;
}

std::string as_json(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

bool is_plain_word(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char byte) {
    return byte > ' ' && byte < 0x7f && byte != '"' && byte != '=' && byte != '\\';
  });
}

void write(LogLevel level, std::string_view message, std::span<const LogField> fields) {
  const bool json = logs_json();
  std::string line = json ? R"("message":)" + as_json(message) : printable(message);
  for (const auto& [name, value] : fields) {
    line += json ? fmt::format(",{}:", as_json(name)) : fmt::format(" {}=", name);
    if (const double* number = std::get_if<double>(&value)) {
      line += fmt::format("{}", std::round(*number * 10) / 10);
    } else {
      const auto& text = std::get<std::string>(value);
      line += !json && is_plain_word(text) ? text : as_json(text);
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
  spdlog::set_default_logger(
      std::make_shared<spdlog::logger>(json ? kJsonLogger : "tandem", make_sink()));
  spdlog::set_pattern(json ? R"({"timestamp":"%Y-%m-%dT%H:%M:%S.%e%z","level":"%l",%v})"
                           : "%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");
  spdlog::set_level(to_spdlog(level));
}

void start_relayed_log(const std::string& prefix) {
  spdlog::set_default_logger(spdlog::stdout_logger_mt("tandem-relayed"));
  spdlog::set_pattern(prefix + " %l %v");
}

void log_failure(std::string_view message) {
  if (logs_json()) return log_line(LogLevel::kError, message);
  spdlog::set_pattern("error: %v");
  log_line(LogLevel::kError, message);
}

void log_line(LogLevel level, std::string_view message) { write(level, message, {}); }

void log_event(std::string_view message, std::span<const LogField> fields) {
  write(LogLevel::kInfo, message, fields);
}

}  // namespace tandem
