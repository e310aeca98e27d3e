#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "service/line_stops.h"
#include "service/reply.h"
#include "text/detokenizer.h"
#include "text/reply/reply_parser.h"
#include "text/stop_strings.h"

namespace tandem {

struct TextOptions {
  std::vector<std::string> stop;
  bool include_stop = false;  // keeps the stop string or stop token in the text
  int min_tokens = 0;         // whose text is not searched for `stop`
  DetokenizerOptions detokenizer;
  // Gives each token a text of its own, special ones too.
  bool spell_tokens = false;
  // TGI's stop strings, which need `spell_tokens`: the output ends after a token if the tokens'
  // texts then end with one of these.
  std::vector<std::string> endings;
  LineLimits lines;
  ReplyForm reply;  // plan_chat() sets it
};

// Turns one choice's events into the deltas of its reply.
class ReplyStream {
 public:
  ReplyStream(const Tokenizer& tokenizer, const TextOptions& options);

  // Takes any event but an error, until a delta ends. After a stop string the caller cancels
  // the request; tokens behind the one that completed it are dropped, so the result does not depend
  // on how tokens were grouped into events.
  Reply push(Event event);

  int token_count() const { return token_count_; }

 private:
  void parse(std::string_view text, Reply& delta);
  void add_text(std::string_view piece, Reply& delta);
  void spell(ReplyToken& token);
  bool has_ending() const;
  void finish(ReplyEnd reason, Reply& delta);
  void end_reply(ReplyEnd reason, Reply& delta);

  Detokenizer detokenizer_;
  StopStrings stops_;
  LineStops line_stops_;
  bool include_stop_;
  int min_tokens_;
  ReplyParser parser_;
  std::optional<Detokenizer> speller_;
  std::vector<std::string> endings_;
  std::string spelled_;  // only if there are endings
  int token_count_ = 0;
  std::size_t characters_ = 0;
};

}  // namespace tandem
