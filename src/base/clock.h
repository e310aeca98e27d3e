#pragma once

#include <chrono>
#include <functional>

namespace tandem {

// Seconds from an arbitrary start. They never go back.
inline double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Like steady_seconds, or a test's stand-in for it.
using Clock = std::function<double()>;

}  // namespace tandem
