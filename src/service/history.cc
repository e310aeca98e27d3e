#include "service/history.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <span>
#include <utility>

namespace tandem {
namespace {

using Messages = std::vector<Message>;

void add_text(Message& message, std::string_view more, std::string_view separator = "\n") {
  std::string& text = message.text ? *message.text : message.text.emplace();
  text.append(text.empty() ? "" : separator).append(more);
}

std::string spelling_of(std::span<const ToolCall> calls, const CallSyntax& syntax) {
  std::string text;
  for (const ToolCall& call : calls) {
    text += &call == calls.data() ? syntax.before_calls : syntax.between_calls;
    text += syntax.call(call.name, call.arguments);
  }
  return text + syntax.after_calls;
}

// Calls join their turn's text.
void spell_out_calls(const CallSyntax& syntax, Messages& turns) {
  for (Message& turn : turns) {
    if (!turn.calls.empty()) add_text(turn, spelling_of(std::exchange(turn.calls, {}), syntax));
  }
}

// Results in a row become one user's turn.
void spell_out_results(Messages& turns) {
  Messages spelled;
  bool after_result = false;
  for (Message& turn : turns) {
    const bool is_result = turn.role == Role::kTool;
    if (is_result) {
      if (!after_result) spelled.push_back({.role = Role::kUser});
      add_text(spelled.back(),
               fmt::format("<tool_response>\n{}\n</tool_response>", turn.text.value_or("")));
    } else {
      spelled.push_back(std::move(turn));
    }
    after_result = is_result;
  }
  turns = std::move(spelled);
}

// A turn with several calls becomes a turn for each, followed by its result.
void separate_calls(Messages& turns) {
  Messages separate;
  for (auto next = turns.begin(); next != turns.end();) {
    separate.push_back(std::move(*next++));
    if (separate.back().calls.size() < 2) continue;
    const std::vector<ToolCall> calls = std::exchange(separate.back().calls, {});

    const auto first_result = next;
    std::multimap<std::string, std::ptrdiff_t> unclaimed;
    for (; next != turns.end() && next->role == Role::kTool; ++next)
      unclaimed.emplace(next->call_id, next - first_result);
    std::vector<bool> claimed(unclaimed.size());

    for (const ToolCall& call : calls) {
      if (&call != calls.data()) separate.push_back({.role = Role::kAssistant});
      separate.back().calls = {call};
      const auto result = unclaimed.lower_bound(call.id);
      if (result == unclaimed.end() || result->first != call.id) continue;
      separate.push_back(std::move(first_result[result->second]));
      claimed[result->second] = true;
      unclaimed.erase(result);
    }
    for (std::ptrdiff_t i = 0; i < std::ssize(claimed); ++i) {
      if (!claimed[i]) separate.push_back(std::move(first_result[i]));
    }
  }
  turns = std::move(separate);
}

// In the first system message, or in a new one.
void describe_tools(std::span<const Tool> tools, const CallSyntax& syntax, Messages& turns) {
  std::string text = "You can call these functions:\n";
  for (const Tool& tool : tools) text += tool.definition.at("function").dump() + "\n";
  const ToolCall example{.name = "FUNCTION_NAME", .arguments = R"({"PARAMETER": VALUE})"};
  text += fmt::format("\nTo call one, write:\n{}\nIf none is needed, just answer.",
                      spelling_of({&example, 1}, syntax));
  if (const Role role = turns.front().role; role != Role::kSystem && role != Role::kDeveloper)
    turns.insert(turns.begin(), Message{.role = Role::kSystem});
  add_text(turns.front(), text, "\n\n");
}

// In the form of transformers' chat templates.
Json to_template_message(Message turn) {
  Json::object_t members;
  members.emplace_back("role", kRoleNames[static_cast<int>(turn.role)]);
  if (turn.text) members.emplace_back("content", std::move(*turn.text));
  if (turn.reasoning) members.emplace_back("reasoning_content", std::move(*turn.reasoning));
  if (!turn.call_id.empty()) members.emplace_back("tool_call_id", std::move(turn.call_id));
  Json::array_t calls;
  for (ToolCall& call : turn.calls) {
    Json& entry = calls.emplace_back();
    if (!call.id.empty()) entry["id"] = std::move(call.id);
    entry["type"] = "function";
    entry["function"] = {{"name", std::move(call.name)}, {"arguments", std::move(call.arguments)}};
  }
  if (!calls.empty()) members.emplace_back("tool_calls", std::move(calls));
  const auto typed = std::ssize(members);
  for (auto& [key, value] : turn.template_fields) {
    const auto is_key = [&name = key](const auto& member) { return member.first == name; };
    if (std::none_of(members.begin(), members.begin() + typed, is_key))
      members.emplace_back(key, std::move(value));
  }
  return members;
}

}  // namespace

Json history_for_template(const Conversation& conversation, const ChatHabits& habits) {
  const CallFormat& format = *habits.call_format;
  Messages turns = conversation.messages;

  const auto has_calls = [](const Message& turn) { return !turn.calls.empty(); };
  if (!habits.writes_calls && std::ranges::any_of(turns, has_calls)) {
    if (!habits.has_tool_role) spell_out_results(turns);
    spell_out_calls(format.syntax, turns);
  }
  if (format.one_call_a_turn) separate_calls(turns);
  if (!habits.lists_tools && conversation.offers_tools())
    describe_tools(conversation.tools, format.syntax, turns);

  Json history = Json::array();
  for (Message& turn : turns) history.push_back(to_template_message(std::move(turn)));
  return history;
}

}  // namespace tandem
