#include "service/reply_check.h"

namespace tandem {

std::optional<std::string> ReplyCheck::add(const Reply& delta,
                                           std::optional<std::string_view> stop_token,
                                           const OutputChecks& checks) {
  if (checks.empty()) return std::nullopt;
  whole_.append({.text = delta.text, .calls = delta.calls});
  if (!delta.end || delta.end == ReplyEnd::kLength) return std::nullopt;
  for (const ReplyCall& call : whole_.calls) {
    if (!stop_token && !Json::accept(call.arguments)) continue;
    if (auto fault = checks.fault_in_call(call.name, call.arguments)) return fault;
  }
  std::string_view text = whole_.text;
  if (stop_token && text.ends_with(*stop_token)) text.remove_suffix(stop_token->size());
  const bool is_whole = stop_token || (checks.answer_schema && Json::accept(text));
  return whole_.calls.empty() && is_whole ? checks.fault_in_answer(text) : std::nullopt;
}

}  // namespace tandem
