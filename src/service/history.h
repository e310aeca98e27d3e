#pragma once

// History repair: a conversation's messages, rewritten so that a chat template takes them and shows
// all of their text. A history that needs no repair reaches the template as it is.

#include "service/conversation.h"
#include "text/chat_template.h"

namespace tandem {

// Gives the messages that ChatTemplate::render takes, and may add to its `options`. The
// conversation must have one.
Json history_for_template(const Conversation& conversation, const ChatTemplate& chat_template,
                          ChatOptions& options);

}  // namespace tandem
