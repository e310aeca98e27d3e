#pragma once

#include <chrono>
#include <optional>

#include "checkpoint/hub/transport.h"

namespace tandem {

// From `RateLimit`, if a quota is spent, and else from `Retry-After`.
std::optional<std::chrono::seconds> wait_asked_by(const HubReply& reply);

// Counts failed attempts, and waits longer after each, or as long as the hub asks.
class Backoff {
 public:
  // `patience` is for a busy hub. Other failures get three quick retries.
  explicit Backoff(std::chrono::seconds patience) : patience_(patience) {}

  // Throws a HubError once there were too many.
  void wait_after(const TransientHubError& error);
  void reset() { *this = Backoff(patience_); }

 private:
  void wait_out(const BusyHubError& error);

  std::chrono::seconds patience_;
  std::chrono::milliseconds waited_{0};
  int failures_ = 0;
  int guessed_waits_ = 0;
};

}  // namespace tandem
