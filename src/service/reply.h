#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "sampling/scored_token.h"
#include "service/conversation.h"

namespace tandem {

enum class ReplyEnd { kStopToken, kStopString, kLength, kToolCalls };

struct ReplyToken {
  ScoredToken scored;
  std::size_t offset = 0;  // where its text starts in the whole output, in characters
  std::string text;        // with TextOptions::spell_tokens: the characters that it completes
  bool drafted = false;
};

// Of the deltas of one call, only the first has its id and name.
struct ReplyCall : ToolCall {
  int index = 0;  // among the reply's calls
};

// One choice's output, in no wire format's terms: all of it, or a delta, which is what one token
// adds. A delta's text can lag behind the tokens: it is valid UTF-8, and never holds what may yet
// become a stop string or markup.
struct Reply {
  std::string reasoning;
  std::string text;
  std::vector<ReplyCall> calls;
  std::vector<ReplyToken> tokens;
  std::vector<ScoredToken> prompt_scores;  // only in the first delta
  std::optional<ReplyEnd> end;             // only in the last
  std::string stop_string;                 // of TextOptions::stop, if one ended it

  bool says_nothing() const { return reasoning.empty() && text.empty() && calls.empty(); }
  void append(Reply delta);
  // As the assistant's turn in a later request.
  Message to_message() const;
};

}  // namespace tandem
