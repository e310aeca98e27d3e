#include "api/reply_block.h"

#include "text/reply/scanning.h"

namespace tandem {

void add_to_turn(std::vector<Message>& messages, const ReplyBlock& block) {
  if (messages.empty() || messages.back().role != Role::kAssistant)
    messages.push_back({.role = Role::kAssistant});
  Message& turn = messages.back();
  if (block.kind == ReplyBlock::kCall) {
    turn.calls.push_back({block.call_id, block.name, block.text});
  } else if (!block.text.empty()) {
    add_paragraph(block.kind == ReplyBlock::kText ? turn.text : turn.reasoning, block.text);
  }
}

std::optional<std::string_view> arguments_object(std::string_view arguments) {
  arguments = reply::without_leading_blanks(arguments);
  if (arguments.empty()) return "{}";
  if (arguments.starts_with('{') && Json::accept(arguments)) return arguments;
  return std::nullopt;
}

void add_paragraph(std::optional<std::string>& text, std::string_view paragraph) {
  std::string& all = text ? *text : text.emplace();
  if (!all.empty() && !paragraph.empty()) all += "\n\n";
  all += paragraph;
}

}  // namespace tandem
