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

  // Submits every request, and then those that come. `send` must not wait. If one has become a
  // suspect, it runs alone until its next token, and the others wait for that.
  void attach(std::function<void(Order)> send);
  // They wait for the next job. Nothing may be delivered between this and attach().
  void detach();
  // Counts a failure against each request that the job had. One that has met `most` since its last
  // token is a suspect: it may be what kills the ranks, or may only have waited its turn. So it is
  // ended by a further failure only if it ran alone. With a `most` of 0, all end.
  void count_failure(int most, const std::string& error);
  // Ends all, and those that come, until there is a job again.
  void refuse(const std::string& error);

 private:
  struct Open {
    Request request;
    EventSink sink;
    int failures = 0;
    bool suspect = false;
    // Of its first start.
    std::optional<int> cached_tokens;
    double queue_seconds = 0;
  };
  using Shared = std::shared_ptr<Open>;

  // Under the lock.
  void end_trial_of(std::uint64_t id);
  void end_if(const std::function<bool(std::uint64_t, Open&)>& ends, const std::string& error);

  std::mutex mutex_;
  std::map<std::uint64_t, Shared> open_;  // oldest first
  std::uint64_t next_id_ = 0;
  std::function<void(Order)> send_;
  std::optional<std::uint64_t> on_trial_;  // the suspect that runs alone
  std::optional<std::string> refusal_;
};

}  // namespace tandem
