#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "base/error.h"
#include "engine/engine.h"

namespace tandem {

// Plays back given tokens, each request on a thread of its own. Token T has the logprob -T/4. The
// likeliest tokens everywhere are 'a', 'b', ... at -0.5, -1.5, ...
class ScriptedEngine final : public Engine {
 public:
  enum class Ending { kLength, kHang, kError };

  struct Script {
    std::vector<TokenId> tokens;
    Ending ending = Ending::kLength;  // when the tokens run out
    std::size_t tokens_per_event = 1;
    int cached_tokens = 0;
    std::size_t capacity = SIZE_MAX;  // later requests are refused
    bool accepts_drafts = false;      // all of a full event's tokens but the last
  };

  explicit ScriptedEngine(EngineLimits limits) : limits_(std::move(limits)) {}

  void play(Script script) {
    const std::scoped_lock lock(mutex_);
    script_ = std::move(script);
    requests_.clear();
  }

  // Those since play().
  std::vector<Request> requests() const {
    const std::scoped_lock lock(mutex_);
    return requests_;
  }

  // Waits until exactly `count` generations are alive.
  bool reaches_alive(int count) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, std::chrono::minutes(1), [&] { return alive_ == count; });
  }

  void raise_context(int tokens) { limits_.max_total_tokens = tokens; }
  void break_down() { healthy_ = false; }

  std::unique_ptr<Generation> generate(Request request, EventSink sink) override {
    const std::scoped_lock lock(mutex_);
    if (requests_.size() == script_.capacity) fail("the script has no room");
    requests_.push_back(request);
    threads_.emplace_back([script = script_, request = std::move(request), sink = std::move(sink)] {
      run(script, request, sink);
    });
    ++alive_;
    changed_.notify_all();
    return std::make_unique<Handle>(*this);
  }

  const EngineLimits& limits() const override { return limits_; }
  bool healthy() const override { return healthy_; }
  void observe(StepObserver /*observer*/) override {}

 private:
  class Handle final : public Generation {
   public:
    explicit Handle(ScriptedEngine& engine) : engine_(engine) {}
    ~Handle() override {
      const std::scoped_lock lock(engine_.mutex_);
      --engine_.alive_;
      engine_.changed_.notify_all();
    }

   private:
    ScriptedEngine& engine_;
  };

  static ScoredToken score(TokenId token, int top) {
    ScoredToken scored{.token = token, .logprob = -0.25F * token};
    for (int i = 0; i < top; ++i) scored.top.push_back({'a' + i, -0.5F - i});
    return scored;
  }

  static void run(const Script& script, const Request& request, const EventSink& sink) {
    Event event{.cached_tokens = script.cached_tokens};
    for (std::size_t i = 1; request.prompt_logprobs && i < request.prompt.size(); ++i) {
      event.prompt_scores.push_back(score(request.prompt[i], *request.prompt_logprobs));
    }
    if (request.max_tokens == 0) event.finish = FinishReason::kLength;
    for (int i = 0; i < std::ssize(script.tokens) && !event.finish; ++i) {
      event.tokens.push_back(score(script.tokens[i], request.logprobs.value_or(0)));
      if (std::ranges::count(request.stop_tokens, script.tokens[i]) > 0) {
        event.finish = FinishReason::kStopToken;
      } else if (i + 1 == request.max_tokens) {
        event.finish = FinishReason::kLength;
      } else if (event.tokens.size() == script.tokens_per_event) {
        if (script.accepts_drafts) event.draft.accepted = static_cast<int>(event.tokens.size()) - 1;
        sink(std::exchange(event, {.cached_tokens = script.cached_tokens}));
      }
    }
    if (!event.finish && script.ending == Ending::kLength) event.finish = FinishReason::kLength;
    if (!event.finish && script.ending == Ending::kError) {
      event = {.finish = FinishReason::kError, .error = "the script broke"};
    }
    sink(std::move(event));
  }

  EngineLimits limits_;
  std::atomic<bool> healthy_ = true;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Script script_;
  std::vector<Request> requests_;
  int alive_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace tandem
