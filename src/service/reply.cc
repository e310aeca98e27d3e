#include "service/reply.h"

#include <algorithm>
#include <iterator>

namespace tandem {

void Reply::append(Reply delta) {
  reasoning += delta.reasoning;
  text += delta.text;
  for (ReplyCall& call : delta.calls) {
    if (calls.empty() || calls.back().index != call.index) {
      calls.push_back(std::move(call));
    } else {
      calls.back().arguments += call.arguments;
    }
  }
  std::ranges::move(delta.tokens, std::back_inserter(tokens));
  if (!delta.prompt_scores.empty()) prompt_scores = std::move(delta.prompt_scores);
  if (!delta.end) return;
  end = delta.end;
  stop_string = std::move(delta.stop_string);
}

Message Reply::to_message() const {
  Message message{.role = Role::kAssistant, .text = text, .calls = {calls.begin(), calls.end()}};
  if (!reasoning.empty()) message.reasoning = reasoning;
  return message;
}

}  // namespace tandem
