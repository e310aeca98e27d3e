#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "cluster/messages.h"

namespace tandem {

// The requests that have not ended, each with the tokens that its sink has been given. They outlive
// a job, and go on in the next from exactly there. Any thread may call it, and no sink is called
// or destroyed under its lock.
class OpenRequests {
 public:
  std::uint64_t open(Request request, EventSink sink);
  void close(std::uint64_t id);
  void deliver(Delivery delivery);

  // Submits every request, and then those that come. `send` must not wait.
  void attach(std::function<void(Order)> send);
  // They wait for the next job. Nothing may be delivered between this and attach().
  void detach();
  // Counts a failure against each. It ends those that have met more than `most` since their last
  // token, as one of them may be what kills the ranks.
  void count_failure(int most, const std::string& error);
  // Ends all, and those that come, until there is a job again.
  void refuse(const std::string& error);

 private:
  struct Open {
    Request request;
    EventSink sink;
    int failures = 0;
    // Of its first start.
    std::optional<int> cached_tokens;
    double queue_seconds = 0;
  };
  using Shared = std::shared_ptr<Open>;

  void end_if(const std::function<bool(Open&)>& ends, const std::string& error);

  std::mutex mutex_;
  std::map<std::uint64_t, Shared> open_;  // oldest first
  std::uint64_t next_id_ = 0;
  std::function<void(Order)> send_;
  std::optional<std::string> refusal_;
};

}  // namespace tandem
