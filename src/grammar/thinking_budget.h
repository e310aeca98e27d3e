#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/token.h"
#include "text/reply/reasoning.h"
#include "text/reply/scanning.h"

namespace tandem {

// Follows an output's reasoning, and closes it once it has had its tokens.
class ThinkingBudget {
 public:
  // `closing` spells that of the tags.
  ThinkingBudget(Thinking start, ReasoningTags tags, int tokens, std::vector<TokenId> closing)
      : state_(start), tags_(std::move(tags)), left_(tokens), closing_(std::move(closing)) {
    recent_.reserve(256);
  }

  // The token that has to come next, if any.
  std::optional<TokenId> due() const {
    if (state_ != Thinking::kOpen || left_ > 0 || closed_ == closing_.size()) return std::nullopt;
    return closing_[closed_];
  }

  void accept(TokenId token, std::string_view bytes) {
    if (state_ == Thinking::kNever) return;
    if (due() == token) ++closed_;
    recent_ += bytes;
    if (state_ == Thinking::kMayOpen) {
      reply::Cursor cursor{recent_};
      cursor.take(tags_.lead);
      if (cursor.sees(tags_.open)) state_ = Thinking::kOpen;
      if (state_ != Thinking::kOpen && !cursor.starved) state_ = Thinking::kNever;
      return;
    }
    --left_;
    // A forced closing may go on behind its tag.
    if (closed_ == 0 && recent_.find(tags_.close) != recent_.npos) state_ = Thinking::kNever;
    if (closed_ == closing_.size()) state_ = Thinking::kNever;
    recent_.erase(0, recent_.size() - std::min(recent_.size(), tags_.close.size()));
  }

 private:
  Thinking state_;
  ReasoningTags tags_;
  int left_;
  std::vector<TokenId> closing_;
  std::size_t closed_ = 0;
  std::string recent_;
};

}  // namespace tandem
