#pragma once

// History repair: messages, rewritten for templates that know less of tools than clients do.

#include "service/conversation.h"
#include "text/chat_template.h"

namespace tandem {

// Gives the messages that ChatTemplate::render takes. The conversation must have one.
Json history_for_template(const Conversation& conversation, const ChatHabits& habits);

}  // namespace tandem
