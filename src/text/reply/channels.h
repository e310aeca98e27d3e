#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/reply/call_header.h"

namespace tandem {

struct MessageHeader {
  bool is_reasoning = false;
  std::optional<reply::CallHeader> call;
};

// For models whose reply is a row of messages, each with a header that says whether it is
// reasoning, text or a call. A message is `start`, a header, a body and `end`.
struct Channels {
  std::string_view start;
  std::string_view end;
  // `end` is only text unless one of these follows it, or the reply is over.
  std::vector<std::string_view> behind_end;

  std::string_view answer_header;
  std::string_view after_answer;     // before the stop token
  std::string_view preamble_header;  // of text that calls follow

  // Reads from behind `start` to the body. Gives nothing if the text is no header. Without `tools`,
  // no message is a call.
  std::optional<MessageHeader> (*read_header)(reply::Cursor& text, const ToolSet* tools);

  std::string between_messages() const { return std::string(end).append(start); }
};

}  // namespace tandem
