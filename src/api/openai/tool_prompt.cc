#include "api/openai/tool_prompt.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace tandem::openai {
namespace {

void add_line(Json& message, const std::string& text, std::string_view separator = "\n") {
  const std::string earlier = message.value("content", "");
  message["content"] = earlier.empty() ? text : fmt::format("{}{}{}", earlier, separator, text);
}

std::string arguments_of(const Json& function) {
  const auto found = function.find("arguments");
  if (found == function.end()) return "{}";
  return found->is_string() ? found->get<std::string>() : found->dump();
}

}  // namespace

void describe_tools(const Json& tools, CallFormat format, Json& messages) {
  const CallSyntax syntax = CallSyntax::of(format);
  std::string text = "You can call these functions:\n";
  for (const Json& tool : tools) text += tool.at("function").dump() + "\n";
  text += fmt::format("\nTo call one, write:\n{}{}{}\nIf none is needed, just answer.",
                      syntax.before_calls, syntax.call("FUNCTION_NAME", R"({"PARAMETER": VALUE})"),
                      syntax.after_calls);
  if (const Json& role = messages.front().at("role"); role != "system" && role != "developer") {
    messages.insert(messages.begin(), Json::object({{"role", "system"}}));
  }
  add_line(messages.front(), text, "\n\n");
}

void spell_out_calls(CallFormat format, Json& messages) {
  const CallSyntax syntax = CallSyntax::of(format);
  Json::array_t spelled;
  bool after_result = false;
  for (Json& message : messages) {
    const bool is_result = message.at("role") == "tool";
    if (is_result) {
      if (!after_result) spelled.push_back(Json::object({{"role", "user"}}));
      add_line(spelled.back(),
               fmt::format("<tool_response>\n{}\n</tool_response>", message.value("content", "")));
    } else {
      for (const Json& call : message.value("tool_calls", Json::array())) {
        const Json& function = call.at("function");
        add_line(message,
                 syntax.call(function.at("name").get<std::string>(), arguments_of(function)));
      }
      message.erase("tool_calls");
      spelled.push_back(std::move(message));
    }
    after_result = is_result;
  }
  messages = std::move(spelled);
}

void separate_calls(Json& messages) {
  Json::array_t separate;
  for (auto message = messages.begin(); message != messages.end();) {
    const Json calls = message->value("tool_calls", Json::array());
    separate.push_back(std::move(*message++));
    if (calls.size() < 2) continue;
    Json::array_t results;
    while (message != messages.end() && message->at("role") == "tool")
      results.push_back(std::move(*message++));
    for (const Json& call : calls) {
      if (&call != &calls.front()) separate.push_back(Json::object({{"role", "assistant"}}));
      separate.back()["tool_calls"] = Json::array({call});
      const auto result = std::ranges::find_if(results, [&](const Json& each) {
        return each.value("tool_call_id", Json()) == call.value("id", Json());
      });
      if (result == results.end()) continue;
      separate.push_back(std::move(*result));
      results.erase(result);
    }
    separate.insert(separate.end(), results.begin(), results.end());
  }
  messages = std::move(separate);
}

}  // namespace tandem::openai
