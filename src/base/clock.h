#pragma once

#include <chrono>
#include <ctime>
#include <functional>

namespace tandem {

// Seconds from an arbitrary start. They never go back.
inline double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Of a processor, that the calling thread has had.
inline double thread_seconds() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

// Like steady_seconds, or a test's stand-in for it.
using Clock = std::function<double()>;

}  // namespace tandem
