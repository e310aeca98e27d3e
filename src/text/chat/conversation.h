#pragma once

#include <vector>

#include "base/json.h"
#include "text/chat/dialect.h"
#include "text/jinja/value.h"

namespace tandem::chat {

using Conversation = std::vector<jinja::Dict>;

// Checks a request's messages, marks where their text came from, and gives each the form that the
// template needs.
Conversation read_conversation(const Json& messages, const Dialect& dialect);

// What to do with instructions that the template would lose, and that touch no user turn.
enum class Stranded { kOwnUserTurn, kJoinPreviousTurn };

// Rewrites the system and developer messages that the template would drop, move or refuse.
Conversation place_instructions(const Conversation& conversation, const Dialect& dialect,
                                Stranded stranded);

}  // namespace tandem::chat
