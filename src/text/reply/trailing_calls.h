#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/reply/reply_parser.h"

namespace tandem::reply {

// What may be calls at the end of a model's reasoning, from their opener on. They count as calls
// only if the reply has nothing else to say; otherwise the model was just thinking about them.
class TrailingCalls {
 public:
  explicit TrailingCalls(ReplyForm form);

  // Returns how much of `text` it took, which is all unless it has become prose.
  std::size_t take(std::string_view text);
  bool is_prose() const { return !parsed_.text.empty(); }
  // All that it took.
  const std::string& text() const { return text_; }
  // None unless the text is whole calls of offered tools.
  std::vector<CallPart> finish();

 private:
  std::shared_ptr<const ToolSet> tools_;
  ReplyParser parser_;
  ReplyPart parsed_;
  std::string text_;
};

}  // namespace tandem::reply
