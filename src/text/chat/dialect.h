#pragma once

#include <string_view>

#include "text/jinja/template.h"

namespace tandem::chat {

// Where a template accepts a message of instructions, and leaves it in its place.
struct Placement {
  bool first = false;
  bool later = false;
};

// The forms of a conversation that one template can render.
struct Dialect {
  enum class NoContent { kAbsent, kNull, kEmpty };

  Placement system;
  Placement developer;
  bool shows_first_system = false;  // perhaps elsewhere: Mistral moves it to the last user turn
  bool needs_tool_list = false;     // it fails on `tools=None`
  bool needs_tool_descriptions = false;
  bool takes_argument_objects = true;
  NoContent no_content = NoContent::kEmpty;  // for a turn that only calls tools
};

// Finds out by rendering small conversations. `constants` are the tokenizer's named tokens.
Dialect probe_dialect(const jinja::Template& chat, std::string_view source,
                      const jinja::Dict& constants);

}  // namespace tandem::chat
