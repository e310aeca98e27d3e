#include "text/reply/trailing_calls.h"

#include <algorithm>
#include <utility>

#include "text/utf8.h"

namespace tandem::reply {
namespace {

ReplyForm without_reasoning(ReplyForm form) {
  form.thinking = Thinking::kNever;
  return form;
}

}  // namespace

TrailingCalls::TrailingCalls(ReplyForm form)
    : tools_(form.tools), parser_(without_reasoning(std::move(form))) {}

std::size_t TrailingCalls::take(std::string_view text) {
  std::size_t taken = 0;
  // By characters, so that where it stops does not depend on the pieces.
  while (taken < text.size() && !is_prose()) {
    const std::size_t size = first_character(text.substr(taken)).size;
    parser_.push(text.substr(taken, size), parsed_);
    taken += size;
  }
  text_ += text.substr(0, taken);
  return taken;
}

std::vector<CallPart> TrailingCalls::finish() {
  parser_.finish(false, parsed_);
  const auto is_offered = [&](const CallPart& call) { return tools_->has(call.name); };
  if (is_prose() || !parser_.made_calls() || !std::ranges::all_of(parsed_.calls, is_offered))
    return {};
  return std::move(parsed_.calls);
}

}  // namespace tandem::reply
