#pragma once

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

namespace tandem {

// Leaves SIGINT and SIGTERM to other threads. Returns the signals that were blocked before.
inline sigset_t block_stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  sigset_t before;
  ::pthread_sigmask(SIG_BLOCK, &signals, &before);
  return before;
}

// Names the calling thread, and leaves signals to the program's own threads.
inline void become_background_thread(const char* name) {
  ::pthread_setname_np(::pthread_self(), name);
  block_stop_signals();
}

// Threads that a library starts during its life leave signals to the program's own, too.
class StartsBackgroundThreads {
 public:
  StartsBackgroundThreads() = default;
  StartsBackgroundThreads(const StartsBackgroundThreads&) = delete;
  StartsBackgroundThreads& operator=(const StartsBackgroundThreads&) = delete;
  ~StartsBackgroundThreads() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_ = block_stop_signals();
};

// For work that one request waits for, while every request waits for the steps.
inline void yield_to_steps() {
  constexpr int kNiceness = 5;
  // On Linux each thread has its own, and the process's id stands for the first thread.
  ::setpriority(PRIO_PROCESS, ::gettid(), ::getpriority(PRIO_PROCESS, ::getpid()) + kNiceness);
}

}  // namespace tandem
