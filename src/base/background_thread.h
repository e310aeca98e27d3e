#pragma once

#include <pthread.h>

#include <csignal>

namespace tandem {

// Names the calling thread, and leaves signals to the program's own threads.
inline void become_background_thread(const char* name) {
  ::pthread_setname_np(::pthread_self(), name);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace tandem
