#pragma once

// Rewrites of a history that keep all of its text, in its order, and take linear time.

#include <span>

#include "service/history/turn.h"
#include "text/chat_template.h"

namespace tandem::history {

struct History {
  Turns turns;
  bool inserts_text_before_calls = false;  // as in ChatOptions
};

// Returns whether it changed anything. What it does depends only on what an Outline keeps.
using Repair = bool (*)(History& history, const ChatHabits& habits);

// From the mildest to the most drastic.
std::span<const Repair> all_repairs();

// A turn with several calls becomes a turn for each, followed by its result.
bool separate_calls(History& history, const ChatHabits& habits);

}  // namespace tandem::history
