#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "text/detokenizer.h"
#include "text/reply/reply_parser.h"
#include "text/stop_strings.h"

namespace tandem {

struct TextOptions {
  std::vector<std::string> stop;
  bool include_stop = false;  // keeps the stop string or stop token in the text
  DetokenizerOptions detokenizer;
  // Gives each token a text of its own, special ones too.
  bool spell_tokens = false;
  // TGI's stop strings, which need `spell_tokens`: the output ends after a token if the tokens'
  // texts then end with one of these.
  std::vector<std::string> endings;
  ReplyForm reply;
};

enum class TextFinish { kStopToken, kStopString, kLength, kToolCalls };

struct PlacedToken {
  ScoredToken scored;
  std::size_t offset = 0;  // where its text starts in the whole output, in characters
  std::string text;        // with `spell_tokens`: the characters that it completes
  bool drafted = false;
};

// What one Event added to the output. The text can lag behind the tokens: it is valid UTF-8, and
// never holds what may yet become a stop string.
struct TextDelta : ReplyPart {
  std::vector<PlacedToken> tokens;
  std::optional<TextFinish> finish;
};

// Turns one request's events into text.
class TextStream {
 public:
  TextStream(const Tokenizer& tokenizer, const TextOptions& options);

  // Takes any event but an error, until a delta finishes. After a stop string the caller cancels
  // the request; tokens behind the one that completed it are dropped, so the result does not depend
  // on how tokens were grouped into events.
  TextDelta push(Event event);

  int token_count() const { return token_count_; }

 private:
  void add_text(std::string_view piece, TextDelta& delta);
  void spell(PlacedToken& token);
  bool has_ending() const;
  void finish(TextFinish reason, TextDelta& delta);
  void end_reply(TextFinish reason, TextDelta& delta);

  Detokenizer detokenizer_;
  StopStrings stops_;
  bool include_stop_;
  ReplyParser parser_;
  std::optional<Detokenizer> speller_;
  std::vector<std::string> endings_;
  std::string spelled_;  // only if there are endings
  int token_count_ = 0;
  std::size_t characters_ = 0;
};

}  // namespace tandem
