#pragma once

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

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

// For work that one request waits for, while every request waits for the steps.
inline void yield_to_steps() {
  constexpr int kNiceness = 5;
  // On Linux each thread has its own, and the process's id stands for the first thread.
  ::setpriority(PRIO_PROCESS, ::gettid(), ::getpriority(PRIO_PROCESS, ::getpid()) + kNiceness);
}

}  // namespace tandem
