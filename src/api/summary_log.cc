#include "api/summary_log.h"

#include <algorithm>

namespace tandem {
namespace {

// Messages give a client's text in quotes or after a colon. Quotes at the very start hold the name
// of a field.
std::string without_quotations(std::string_view message) {
  const std::size_t subject_end = message.starts_with('\'') ? message.find('\'', 1) : 0;
  std::size_t end = message.size();
  for (const std::string_view opening : {" '", "\"", "`", ": "}) {
    end = std::min(end, message.find(opening, subject_end));
  }
  return std::string(message.substr(0, end)) + (end < message.size() ? "..." : "");
}

std::vector<LogField> fields_of(const RequestSummary& request) {
  const auto count = [](auto value) { return static_cast<double>(value); };
  std::vector<LogField> fields = {
      {"outcome", std::string(kOutcomeNames[static_cast<int>(request.outcome)])},
      {"choices", count(request.choices)},
      {"prompt_tokens", count(request.tokens.prompt)},
      {"cached_tokens", count(request.tokens.cached)},
      {"generated_tokens", count(request.tokens.completion)},
      {"queue_ms", 1000 * request.queue_seconds},
      {"first_token_ms", 1000 * request.first_token_seconds},
      {"total_ms", 1000 * request.total_seconds}};
  if (!request.reply_id.empty()) fields.push_back({"reply_id", request.reply_id});
  return fields;
}

}  // namespace

RequestRecord::Observer log_summary_to(std::shared_ptr<RequestLog> log) {
  if (!log) return nullptr;
  return [log = std::move(log)](const RequestSummary& request) {
    log->set_summary(fields_of(request));
    log->set_reason(without_quotations(request.failure));
  };
}

}  // namespace tandem
