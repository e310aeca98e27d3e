#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <thread>

#include "base/background_thread.h"

namespace tandem {

// Ends the process once `parent` is gone. PR_SET_PDEATHSIG would not do: it fires when the thread
// that started this process ends. Nor would a pipe, which the parent's forks hold open.
inline void exit_with_parent(pid_t parent) {
  std::thread([parent] {
    become_background_thread("tandem-parent");
    while (::getppid() == parent) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    std::_Exit(EXIT_FAILURE);
  }).detach();
}

}  // namespace tandem
