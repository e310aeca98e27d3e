#pragma once

#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "service/reply.h"
#include "service/request_summary.h"

namespace tandem {

// Hears a request's replies as they grow. Calls never overlap, nor come on the engine's thread.
class ReplyListener {
 public:
  virtual ~ReplyListener() = default;

  // The engine has accepted every choice.
  virtual void on_start() {}
  virtual void on_delta(std::size_t choice, Reply delta) = 0;
  // A stream has sent nothing for some seconds: the time for a sign of life.
  virtual void on_silence() {}
  // No more deltas are waiting: the time to send what has gathered.
  virtual void on_pause() {}
  // One of these comes last, unless the client leaves.
  virtual void on_finish(const RequestSummary& summary) = 0;
  virtual void on_failure(std::string_view message) = 0;
};

// Adds the deltas up, for a response that is not streamed.
class WholeReplyListener : public ReplyListener {
 public:
  // By their choices' indices.
  virtual void on_replies(std::vector<Reply> replies, const RequestSummary& summary) = 0;

  void on_delta(std::size_t choice, Reply delta) final {
    if (choice >= replies_.size()) replies_.resize(choice + 1);
    replies_[choice].append(std::move(delta));
  }
  void on_finish(const RequestSummary& summary) final { on_replies(std::move(replies_), summary); }

 private:
  std::vector<Reply> replies_;
};

}  // namespace tandem
