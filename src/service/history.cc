#include "service/history.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace tandem {
namespace {

// A message under repair. It remembers which bytes of its text are markup that was added here.
struct Turn : Message {
  std::vector<MarkupSpan> markup;

  void write(std::string_view more) { (text ? *text : text.emplace()) += more; }
  void write_markup(std::string_view more) {
    const std::size_t begin = text ? text->size() : 0;
    markup.push_back({.begin = begin, .end = begin + more.size()});
    write(more);
  }
  void separate(std::string_view separator) {
    if (text && !text->empty()) write(separator);
  }
};

using Turns = std::vector<Turn>;

Turn empty_turn(Role role) { return {{.role = role}}; }

bool is_instruction(const Turn& turn) {
  return turn.role == Role::kSystem || turn.role == Role::kDeveloper;
}

// Names and arguments came with the request, so they stay text.
void write_calls(std::span<const ToolCall> calls, const CallSyntax& syntax, Turn& turn) {
  for (const ToolCall& call : calls) {
    turn.write_markup(&call == calls.data() ? syntax.before_calls : syntax.between_calls);
    turn.write_markup(syntax.before_name);
    turn.write(call.name);
    turn.write_markup(syntax.after_name);
    turn.write(call.arguments);
    turn.write_markup(syntax.after_arguments);
  }
  turn.write_markup(syntax.after_calls);
}

// Calls join their turn's text.
void spell_out_calls(const CallSyntax& syntax, Turns& turns) {
  for (Turn& turn : turns) {
    if (turn.calls.empty()) continue;
    turn.separate("\n");
    write_calls(std::exchange(turn.calls, {}), syntax, turn);
  }
}

// Results in a row become one user's turn.
void spell_out_results(Turns& turns) {
  Turns spelled;
  bool after_result = false;
  for (Turn& turn : turns) {
    const bool is_result = turn.role == Role::kTool;
    if (is_result) {
      if (!after_result) spelled.push_back(empty_turn(Role::kUser));
      spelled.back().separate("\n");
      spelled.back().write(
          fmt::format("<tool_response>\n{}\n</tool_response>", turn.text.value_or("")));
    } else {
      spelled.push_back(std::move(turn));
    }
    after_result = is_result;
  }
  turns = std::move(spelled);
}

// A turn with several calls becomes a turn for each, followed by its result.
void separate_calls(Turns& turns) {
  Turns separate;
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
      if (&call != calls.data()) separate.push_back(empty_turn(Role::kAssistant));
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
void describe_tools(std::span<const Tool> tools, const CallSyntax& syntax, Turns& turns) {
  if (!is_instruction(turns.front())) turns.insert(turns.begin(), empty_turn(Role::kSystem));
  Turn& system = turns.front();
  system.separate("\n\n");
  system.write("You can call these functions:\n");
  for (const Tool& tool : tools) system.write(tool.definition.at("function").dump() + "\n");
  system.write(fmt::format(
      "\nTo call one, write:\n{}{}{}\nIf none is needed, just answer.", syntax.before_calls,
      syntax.call("FUNCTION_NAME", R"({"PARAMETER": VALUE})"), syntax.after_calls));
}

// In the form of transformers' chat templates.
Json to_template_message(Turn turn) {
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

TemplateHistory history_for_template(const Conversation& conversation, const ChatHabits& habits) {
  const CallFormat& format = *habits.call_format;
  Turns turns;
  for (const Message& message : conversation.messages) turns.push_back({message});

  const auto has_calls = [](const Turn& turn) { return !turn.calls.empty(); };
  if (!habits.writes_calls && std::ranges::any_of(turns, has_calls)) {
    if (!habits.has_tool_role) spell_out_results(turns);
    spell_out_calls(format.syntax, turns);
  }
  if (format.one_call_a_turn) separate_calls(turns);
  if (!habits.lists_tools && conversation.offers_tools())
    describe_tools(conversation.tools, format.syntax, turns);

  TemplateHistory history{.messages = Json::array()};
  for (Turn& turn : turns) {
    for (const MarkupSpan& span : turn.markup)
      history.markup.push_back({history.messages.size(), span.begin, span.end});
    history.messages.push_back(to_template_message(std::move(turn)));
  }
  return history;
}

}  // namespace tandem
