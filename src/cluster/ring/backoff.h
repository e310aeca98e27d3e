#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/clock.h"

namespace tandem {

// Paces a poll, since MPI's own waiting burns a core. What comes is noticed after a thirtieth of
// the time that it was waited for, and a long wait costs next to nothing.
class Backoff {
 public:
  // For ranks that wait for each other in every layer, where a late wake-up holds up all of them.
  static Backoff within_a_step() {
    Backoff backoff;
    backoff.yield_seconds_ = 50e-3;
    return backoff;
  }

  void pause() const {
    constexpr double kLongestSleep = 8e-3;
    const double waited = steady_seconds() - start_;
    if (waited < yield_seconds_) return std::this_thread::yield();
    std::this_thread::sleep_for(
        std::chrono::duration<double>(std::min(waited / 30, kLongestSleep)));
  }

 private:
  double start_ = steady_seconds();
  double yield_seconds_ = 500e-6;
};

}  // namespace tandem
