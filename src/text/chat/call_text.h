#pragma once

#include <vector>

#include "text/chat/turns.h"
#include "text/reply/call_format.h"

namespace tandem::chat {

// What an assistant said before its calls, for a template that shows only one of the two. The text
// is taken out of its turn, and put into the prompt where the model wrote it.
class TextBeforeCalls {
 public:
  // Takes it out of the first `count` turns, and marks the names of their first calls.
  TextBeforeCalls(Turns& turns, std::size_t count, const Dialect& dialect);

  // A text is lost if its calls are not in `format`.
  jinja::Text insert_into(const jinja::Text& prompt, const CallFormat& format) const;

 private:
  std::vector<jinja::Text> texts_;
};

}  // namespace tandem::chat
