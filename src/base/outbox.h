#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>
#include <vector>

namespace tandem {

// Brings messages to the thread that writes them, so that no other waits for the network or a disk.
template <typename Message>
class Outbox {
 public:
  // It goes out with the next that is sent.
  void hold(Message message) {
    const std::scoped_lock lock(mutex_);
    messages_.push_back(std::move(message));
  }

  void send(Message message) {
    hold(std::move(message));
    wake();
  }

  void wake() {
    {
      const std::scoped_lock lock(mutex_);
      woken_ = true;
    }
    wakeup_.notify_one();
  }

  std::vector<Message> take(double most_seconds) {
    std::unique_lock lock(mutex_);
    wakeup_.wait_for(lock, std::chrono::duration<double>(most_seconds), [&] { return woken_; });
    woken_ = false;
    return std::exchange(messages_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable wakeup_;
  std::vector<Message> messages_;
  bool woken_ = false;
};

}  // namespace tandem
