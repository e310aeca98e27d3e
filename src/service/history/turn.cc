#include "service/history/turn.h"

#include <algorithm>
#include <iterator>

#include "text/reply/scanning.h"

namespace tandem::history {
namespace {

Json content_of(const std::string& text, const std::vector<Turn::Span>& markup) {
  if (markup.empty()) return text;
  Json pieces = Json::array();
  std::size_t copied = 0;
  for (const auto [begin, end] : markup) {
    pieces.push_back(text.substr(copied, begin - copied));
    pieces.push_back({{"markup", text.substr(begin, end - begin)}});
    copied = end;
  }
  pieces.push_back(text.substr(copied));
  return pieces;
}

// In the form of transformers' chat templates.
Json to_template_message(const Turn& turn) {
  Json::object_t members;
  members.emplace_back("role", kRoleNames[static_cast<int>(turn.role)]);
  if (turn.text) members.emplace_back("content", content_of(*turn.text, turn.markup));
  if (turn.reasoning) members.emplace_back("reasoning_content", *turn.reasoning);
  if (!turn.call_id.empty()) members.emplace_back("tool_call_id", turn.call_id);
  Json::array_t calls;
  for (const ToolCall& call : turn.calls) {
    Json& entry = calls.emplace_back();
    if (!call.id.empty()) entry["id"] = call.id;
    entry["type"] = "function";
    entry["function"] = {{"name", call.name}, {"arguments", call.arguments}};
  }
  if (!calls.empty()) members.emplace_back("tool_calls", std::move(calls));
  const auto typed = std::ssize(members);
  for (const auto& [key, value] : turn.template_fields) {
    const auto is_key = [&name = key](const auto& member) { return member.first == name; };
    if (key != "content" && std::none_of(members.begin(), members.begin() + typed, is_key))
      members.emplace_back(key, value);
  }
  return members;
}

void add_text_of(const Turn& from, Turn& to) {
  const std::size_t shift = to.text ? to.text->size() : 0;
  for (const auto [begin, end] : from.markup) to.markup.push_back({shift + begin, shift + end});
  to.add(from.text.value_or(""));
}

}  // namespace

bool Turn::has_text() const { return text && !reply::without_leading_blanks(*text).empty(); }

void Turn::add(std::string_view more) { (text ? *text : text.emplace()).append(more); }

void Turn::add_markup(std::string_view more) {
  const std::size_t begin = text ? text->size() : 0;
  markup.push_back({begin, begin + more.size()});
  add(more);
}

void Turn::add_break(std::string_view separator) {
  if (text && !text->empty()) add(separator);
}

void Turn::absorb(Turn next) {
  if (next.text && !next.text->empty()) {
    add_break("\n\n");
    add_text_of(next, *this);
  }
  if (next.reasoning) {
    if (reasoning) reasoning->append("\n\n");
    (reasoning ? *reasoning : reasoning.emplace()).append(*next.reasoning);
  }
  std::ranges::move(next.calls, std::back_inserter(calls));
}

void Turn::spell_out_reasoning(const ReasoningTags& tags) {
  if (role != Role::kAssistant || !reasoning || reasoning->empty()) return;
  Turn spelled;
  spelled.add_markup(tags.open);
  spelled.add(*reasoning);
  spelled.add_markup(tags.close);
  add_text_of(*this, spelled);
  text = std::move(spelled.text);
  markup = std::move(spelled.markup);
}

Turn empty_turn(Role role) { return {{.role = role, .text = ""}}; }

Json to_template_messages(const Turns& turns) {
  Json messages = Json::array();
  for (const Turn& turn : turns) messages.push_back(to_template_message(turn));
  return messages;
}

}  // namespace tandem::history
