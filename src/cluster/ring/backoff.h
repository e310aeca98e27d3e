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
  void pause() const {
    constexpr double kYieldSeconds = 500e-6;
    constexpr double kLongestSleep = 8e-3;
    const double waited = steady_seconds() - start_;
    if (waited < kYieldSeconds) return std::this_thread::yield();
    std::this_thread::sleep_for(
        std::chrono::duration<double>(std::min(waited / 30, kLongestSleep)));
  }

 private:
  double start_ = steady_seconds();
};

}  // namespace tandem
