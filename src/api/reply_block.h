#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "service/conversation.h"

namespace tandem {

// A stretch of an assistant's turn: Anthropic's content block, or an item of the Responses API.
struct ReplyBlock {
  enum Kind { kReasoning, kText, kCall };

  Kind kind = kText;
  std::string text;  // of a call, its arguments
  std::string call_id;
  std::string name;
};

// Adds it to the assistant's turn that ends `messages`, or to a new one.
void add_to_turn(std::vector<Message>& messages, const ReplyBlock& block);

// A call's arguments, if they are a whole JSON object. None at all count as an empty one.
std::optional<std::string_view> arguments_object(std::string_view arguments);

// Behind a blank line, if there is text already.
void add_paragraph(std::optional<std::string>& text, std::string_view paragraph);

// Stands for an image or a file in a tool's result. A refusal would end the agent's conversation,
// since every later request holds that result too.
inline constexpr std::string_view kUnreadablePart = "[left out: this model reads only text]";

}  // namespace tandem
