#pragma once

#include <vector>

#include "base/json.h"
#include "text/chat/dialect.h"
#include "text/jinja/value.h"

namespace tandem::chat {

// Messages, as a template gets them.
using Turns = std::vector<jinja::Dict>;

// Checks a request's messages, marks where their text came from, and gives each the form that the
// template needs.
Turns read_turns(const Json& messages, const Dialect& dialect);

// The same for its tools.
jinja::Value read_tools(const Json& tools, const Dialect& dialect);

void set_no_content(jinja::Dict& message, Dialect::NoContent form);

enum class Folding {
  kIntoUserTurns,  // instructions that touch no user turn become one
  kFewestTurns,    // they join the turn before, and two user turns around them become one
};

// Rewrites the system and developer messages that the template would drop, move or refuse.
Turns place_instructions(const Turns& turns, const Dialect& dialect, Folding folding);

}  // namespace tandem::chat
