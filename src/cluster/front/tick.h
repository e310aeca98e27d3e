#pragma once

#include <chrono>
#include <thread>

namespace tandem {

// The front counts its waits in these, so that it accuses nobody after it was suspended.
inline constexpr double kTick = 0.02;  // in seconds

inline void tick() { std::this_thread::sleep_for(std::chrono::duration<double>(kTick)); }

}  // namespace tandem
