#include "service/tools.h"

#include <algorithm>
#include <set>

#include "base/field_error.h"

namespace tandem {
namespace {

// Names become part of the calls' markup.
void check_tool_name(const Tool& tool) {
  const auto is_markup = [](unsigned char letter) {
    return letter <= ' ' || std::string_view("\"\\<>[]{}").find(letter) != std::string_view::npos;
  };
  if (tool.name.empty()) throw field_error(tool.name_param, "must not be empty");
  if (tool.name.size() > 128 || std::ranges::any_of(tool.name, is_markup)) {
    throw field_error(
        tool.name_param,
        "must have at most 128 bytes, and no blanks, quotes, backslashes or brackets");
  }
}

std::shared_ptr<const Json> schema_of(const Tool& tool) {
  const Json& function = tool.definition.at("function");
  const auto found = function.find("parameters");
  return std::make_shared<const Json>(found == function.end() || found->is_null() ? Json::object()
                                                                                  : *found);
}

}  // namespace

void check_tools(const Conversation& conversation) {
  std::set<std::string_view> names;
  for (const Tool& tool : conversation.tools) {
    check_tool_name(tool);
    if (!names.insert(tool.name).second)
      throw field_error(tool.name_param, "is that of an earlier tool too");
  }
  const ToolChoice& choice = conversation.tool_choice;
  if (choice.name && !names.contains(*choice.name))
    throw field_error(choice.param, "must name one of the 'tools'");
  if (choice.mode == ToolChoice::kRequired && names.empty())
    throw field_error(choice.param, "needs 'tools'");
}

Json tool_definitions(const Conversation& conversation) {
  Json definitions = Json::array();
  for (const Tool& tool : conversation.tools) definitions.push_back(tool.definition);
  return definitions;
}

Json listed_tool_definitions(const Conversation& conversation) {
  Json definitions;
  for (const Tool& tool : conversation.tools) {
    if (!tool.deferred) definitions.push_back(tool.definition);
  }
  return definitions;
}

bool allows_parallel_calls(const ToolChoice& choice) { return choice.parallel && !choice.name; }

AllowedCalls allowed_calls(const Conversation& conversation, const CallFormat& format,
                           bool allows_prose) {
  const ToolChoice& choice = conversation.tool_choice;
  std::vector<CallableTool> callable;
  for (const Tool& tool : conversation.tools) {
    if (choice.name && tool.name != *choice.name) continue;
    callable.push_back({tool.name, schema_of(tool), tool.strict, tool.schema_param});
  }
  return {std::move(callable), &format, allows_parallel_calls(choice), allows_prose, "tools"};
}

}  // namespace tandem
