#pragma once

// Reading that the chat routes of several wire formats have in common.

#include <cstddef>
#include <string>

#include "base/json_field.h"
#include "service/conversation.h"

namespace tandem {

inline constexpr std::size_t kMaxItems = 1 << 16;  // of messages, or of one's parts or calls
inline constexpr std::size_t kMaxTools = 1 << 12;

Role read_role(const JsonField& field);

// For a field that is meant to be a string, but that some clients send as an object or a number.
std::string as_text(const JsonField& field, std::string_view absent = "");

// From an object with `name`, `description` and `strict`, and its schema as `schema_key`.
Tool read_flat_tool(const JsonField& field, std::string_view schema_key);

// Sets the switch that chat templates have for reasoning.
void ask_for_reasoning(Conversation& conversation);

}  // namespace tandem
