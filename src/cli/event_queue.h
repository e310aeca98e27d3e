#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "base/error.h"
#include "engine/engine.h"

namespace tandem {

// Brings the engine's events to a thread that waits for them.
class EventQueue {
 public:
  EventSink sink() const {
    return [state = state_](Event event) {
      const std::scoped_lock lock(state->mutex);
      state->events.push_back(std::move(event));
      state->filled.notify_one();
    };
  }

  // Gives nothing after a short silence, so that the caller can look up. Throws an event's error.
  std::optional<Event> poll() const {
    std::unique_lock lock(state_->mutex);
    if (!state_->filled.wait_for(lock, std::chrono::milliseconds(100),
                                 [&] { return !state_->events.empty(); })) {
      return std::nullopt;
    }
    Event event = std::move(state_->events.front());
    state_->events.pop_front();
    if (event.finish == FinishReason::kError) throw Error(event.error);
    return event;
  }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable filled;
    std::deque<Event> events;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace tandem
