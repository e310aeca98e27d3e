#include "service/history/tool_text.h"

#include <utility>

namespace tandem::history {
namespace {

void add_tagged_arguments(std::string_view object, const ParameterTags& tags, Turn& turn) {
  reply::Cursor cursor{object};
  for (bool is_first = true; cursor.take(is_first ? "{" : ",") && cursor.sees("\"");
       is_first = false) {
    turn.add_markup((is_first ? "" : tags.between) + tags.before_key);
    turn.add(from_json_string(cursor.take_json()));
    turn.add_markup(tags.after_key);
    cursor.take(":");
    const std::string_view value = cursor.take_json();
    turn.add_markup(value.starts_with('"') ? tags.before_string : tags.before_json);
    turn.add(value.starts_with('"') ? from_json_string(value) : std::string(value));
    turn.add_markup(tags.after_value);
  }
}

void add_calls(std::span<const ToolCall> calls, const CallFormat& own, Turn& turn) {
  // A call in channels is a message, and cannot stand in the text of another.
  const CallFormat& format = own.channels ? call_formats::hermes() : own;
  const CallSyntax& syntax = format.syntax;
  for (const ToolCall& call : calls) {
    turn.add_markup((&call == calls.data() ? syntax.before_calls : syntax.between_calls) +
                    syntax.before_name);
    turn.add(call.name);
    turn.add_markup(syntax.after_name);
    if (format.has_xml_arguments && is_json_object(call.arguments)) {
      add_tagged_arguments(call.arguments, format.tags, turn);
    } else {
      turn.add(call.arguments);
    }
    turn.add_markup(syntax.after_arguments);
  }
  turn.add_markup(syntax.after_calls);
}

// Returns false if the client has filled that field itself.
bool list_in_field(std::span<const Tool> tools, Turn& system) {
  if (system.template_fields.count("tools") > 0) return false;
  Json functions = Json::array();
  for (const Tool& tool : tools) {
    if (!tool.deferred) functions.push_back(tool.definition.at("function"));
  }
  system.template_fields.emplace_back("tools", functions.dump());
  return true;
}

}  // namespace

bool is_json_object(std::string_view arguments) {
  arguments = reply::without_leading_blanks(arguments);
  return arguments.empty() || (arguments.starts_with('{') && Json::accept(arguments));
}

void spell_out_calls(const CallFormat& format, Turns& turns) {
  for (Turn& turn : turns) {
    if (turn.calls.empty()) continue;
    turn.add_break("\n");
    add_calls(std::exchange(turn.calls, {}), format, turn);
  }
}

void add_result(const Turn& result, Turn& user) {
  user.add_break("\n");
  user.add_markup("<tool_response>\n");
  if (result.text) user.add(*result.text);
  user.add_markup("\n</tool_response>");
}

void spell_out_results(Turns& turns) {
  Turns spelled;
  bool after_result = false;
  for (Turn& turn : turns) {
    const bool is_result = turn.is_result();
    if (is_result && !after_result) spelled.push_back(empty_turn(Role::kUser));
    is_result ? add_result(turn, spelled.back()) : spelled.push_back(std::move(turn));
    after_result = is_result;
  }
  turns = std::move(spelled);
}

void describe_tools(std::span<const Tool> tools, const CallFormat& format, Turns& turns) {
  if (!turns.front().is_instruction()) turns.insert(turns.begin(), empty_turn(Role::kSystem));
  Turn& system = turns.front();
  system.add_break("\n\n");
  if (format.has_tools_in_system_field && list_in_field(tools, system)) {
    system.add("You can call the functions that follow. To call one, write:\n");
  } else {
    system.add("You can call these functions:\n");
    for (const Tool& tool : tools) {
      if (!tool.deferred) system.add(tool.definition.at("function").dump() + "\n");
    }
    system.add("\nTo call one, write:\n");
  }
  const ToolCall example{.name = "FUNCTION_NAME",
                         .arguments = format.has_xml_arguments ? R"({"PARAMETER": "VALUE"})"
                                                               : R"({"PARAMETER": VALUE})"};
  add_calls({&example, 1}, format, system);
  system.add("\nIf none is needed, just answer.");
}

}  // namespace tandem::history
