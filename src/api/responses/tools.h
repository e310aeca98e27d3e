#pragma once

// Chat templates know only flat functions. A tool in a namespace becomes `namespace.name`, and a
// custom tool, which takes free text, becomes a function of one string.

#include <map>
#include <string>
#include <string_view>

#include "base/json_field.h"
#include "service/conversation.h"

namespace tandem::responses {

// A tool as its client knows it.
struct DeclaredTool {
  std::string name;
  std::string name_space;
  bool is_custom = false;
};

// By the names that the model knows.
using DeclaredTools = std::map<std::string, DeclaredTool>;

// Sets the conversation's tools and its choice among them.
DeclaredTools read_tools(const JsonField& body, Conversation& conversation);

// The name that the model knows, from an object with `name` and perhaps `namespace`.
std::string flat_name(const JsonField& field);

std::string arguments_of_input(std::string_view input);
// The reverse. If the model wrote other arguments, they are the input.
std::string input_of_arguments(const std::string& arguments);

}  // namespace tandem::responses
