#pragma once

#include "service/history/turn.h"

namespace tandem::history {

// Gives each call the id functions.NAME:INDEX, counted over the conversation, and each result that
// of its call. A result without an id answers the first open call of the tool that it names, or
// else the first open call.
void number_calls(Turns& turns);

}  // namespace tandem::history
