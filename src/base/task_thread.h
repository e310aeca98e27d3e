#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "base/background_thread.h"

namespace tandem {

// Runs tasks in order on a thread of its own, and finishes them all before it is destroyed.
class TaskThread {
 public:
  explicit TaskThread(const char* name)
      : thread_([this, name](const std::stop_token& stop) { run(name, stop); }) {}

  // `task` must not throw.
  void post(std::function<void()> task) {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    posted_.notify_one();
  }

 private:
  void run(const char* name, const std::stop_token& stop) {
    become_background_thread(name);
    while (const std::function<void()> task = take(stop)) task();
  }

  std::function<void()> take(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (!posted_.wait(lock, stop, [&] { return !tasks_.empty(); })) return nullptr;
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::function<void()>> tasks_;
  std::jthread thread_;
};

}  // namespace tandem
