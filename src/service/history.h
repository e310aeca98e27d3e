#pragma once

// History repair: messages, rewritten for templates that know less of tools than clients do.

#include <vector>

#include "service/conversation.h"
#include "text/chat_template.h"

namespace tandem {

// What ChatTemplate::render takes.
struct TemplateHistory {
  Json messages;
  std::vector<MarkupSpan> markup;
};

// The conversation must have a message.
TemplateHistory history_for_template(const Conversation& conversation, const ChatHabits& habits);

}  // namespace tandem
