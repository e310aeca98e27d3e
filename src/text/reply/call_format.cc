#include "text/reply/call_format.h"

#include <fmt/core.h>

#include "text/reply/markers.h"

namespace tandem {

CallFormat call_format_of(std::string_view chat_template) {
  const auto has = [&](std::string_view text) { return chat_template.find(text) != text.npos; };
  if (has(kCallOpen)) return has("<function=") ? CallFormat::kQwenXml : CallFormat::kHermes;
  if (has(kMistralCalls))
    return has(kMistralArguments) ? CallFormat::kMistralNamed : CallFormat::kMistral;
  if (has(kDeepSeekCallsOpen))
    return has("```json") ? CallFormat::kDeepSeekFenced : CallFormat::kDeepSeek;
  return has("<|start_header_id|>") && has(R"("parameters")") ? CallFormat::kLlama
                                                              : CallFormat::kHermes;
}

CallSyntax CallSyntax::of(CallFormat format) {
  using std::string;
  const string name = R"({"name": ")";
  const string arguments = R"(", "arguments": )";
  switch (format) {
    case CallFormat::kQwenXml:
      return {"", "<tool_call>\n<function=", ">\n", "\n</function>\n</tool_call>", "\n"};
    case CallFormat::kLlama:
      return {"", name, R"(", "parameters": )", "}", "; "};
    case CallFormat::kMistral:
      return {string(kMistralCalls) + "[", name, arguments, "}", ", ", "]"};
    case CallFormat::kMistralNamed:
      return {"", string(kMistralCalls), string(kMistralArguments)};
    case CallFormat::kDeepSeek:
      return {string(kDeepSeekCallsOpen),
              string(kDeepSeekCallOpen),
              string(kDeepSeekSeparator),
              string(kDeepSeekCallClose),
              "",
              string(kDeepSeekCallsClose)};
    case CallFormat::kDeepSeekFenced:
      return {string(kDeepSeekCallsOpen),
              fmt::format("{}function{}", kDeepSeekCallOpen, kDeepSeekSeparator),
              "\n```json\n",
              fmt::format("\n```{}", kDeepSeekCallClose),
              "\n",
              string(kDeepSeekCallsClose)};
    default:
      return {"", "<tool_call>\n" + name, arguments, "}\n</tool_call>", "\n"};
  }
}

std::string CallSyntax::call(std::string_view name, std::string_view arguments) const {
  return fmt::format("{}{}{}{}{}", before_name, name, after_name, arguments, after_arguments);
}

}  // namespace tandem
