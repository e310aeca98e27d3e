#pragma once

#include <string>
#include <string_view>

namespace tandem {

enum class CallFormat {
  kHermes,          // <tool_call>{"name": ..., "arguments": ...}</tool_call>
  kQwenXml,         // <tool_call><function=NAME><parameter=KEY>...
  kLlama,           // {"name": ..., "parameters": ...}
  kMistral,         // [TOOL_CALLS][{"name": ..., "arguments": ...}]
  kMistralNamed,    // [TOOL_CALLS]NAME[ARGS]{...}
  kDeepSeek,        // NAME, a separator and the arguments, between markers
  kDeepSeekFenced,  // the same, with the arguments in a code block
};

// Hermes' if the template spells no other.
CallFormat call_format_of(std::string_view chat_template);

// How a model is meant to write its calls. What is read is more lenient.
struct CallSyntax {
  std::string before_calls;
  std::string before_name;
  std::string after_name;
  std::string after_arguments;
  std::string between_calls;
  std::string after_calls;

  static CallSyntax of(CallFormat format);
  std::string call(std::string_view name, std::string_view arguments) const;
};

}  // namespace tandem
