#include "service/request_record.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "service/request_error.h"

namespace tandem {

RequestRecord::RequestRecord(std::shared_ptr<Traffic> traffic, bool generates, Observer on_end)
    : traffic_(std::move(traffic)),
      generates_(generates),
      on_end_(std::move(on_end)),
      arrival_(steady_seconds()) {
  hold_places(1);
  if (generates_) traffic_->metrics.add_arrival();
}

void RequestRecord::hold_places(int count) {
  traffic_->open_choices += count - std::exchange(places_, count);
}

void RequestRecord::require_room() const {
  const int most = traffic_->most_open_choices;
  if (traffic_->open_choices <= std::max(most, places_)) return;
  throw RequestError(
      Refusal::kOverloaded,
      fmt::format("the server is overloaded, at its limit of {} open requests. Try again", most));
}

void RequestRecord::admit(const Engine* engine) const {
  if (traffic_->draining) throw RequestError(Refusal::kUnavailable, "the server is shutting down");
  if (engine != nullptr) require_working(*engine);
  require_room();
}

void RequestRecord::require_working(const Engine& engine) {
  if (engine.takes_requests()) return;
  throw RequestError(Refusal::kUnavailable,
                     "the engine has failed or is stuck; see the server's log");
}

void RequestRecord::begin(std::span<const Request> requests, int choices_per_prompt) {
  const std::scoped_lock lock(mutex_);
  summary_.validation_seconds = steady_seconds() - arrival_;
  summary_.choices = static_cast<int>(requests.size());
  hold_places(summary_.choices);
  require_room();
  for (const Request& request : requests) {
    const bool counts_prompt = choices_.size() % choices_per_prompt == 0;
    choices_.push_back({.counts_prompt = counts_prompt});
    if (counts_prompt) summary_.tokens.prompt += std::ssize(request.prompt);
    summary_.max_new_tokens = std::max(summary_.max_new_tokens, request.max_tokens);
  }
}

void RequestRecord::set_reply_id(std::string id) {
  const std::scoped_lock lock(mutex_);
  if (!ended_) summary_.reply_id = std::move(id);
}

void RequestRecord::add_event(std::size_t choice, const Event& event) {
  const double now = steady_seconds();
  const std::scoped_lock lock(mutex_);
  if (ended_ || event.finish == FinishReason::kError) return;
  summary_.tokens.completion += std::ssize(event.tokens);
  if (summary_.first_token_seconds == 0) {
    summary_.first_token_seconds = now - arrival_;
    summary_.queue_seconds = event.queue_seconds;
    if (!event.tokens.empty()) traffic_->metrics.add_first_token(summary_.first_token_seconds);
  }
  const double last_event = std::exchange(choices_[choice].last_event, now);
  if (last_event == 0) {
    if (choices_[choice].counts_prompt) summary_.tokens.cached += event.cached_tokens;
  } else if (!event.tokens.empty()) {
    traffic_->metrics.add_later_tokens(static_cast<int>(event.tokens.size()), now - last_event);
  }
}

RequestSummary RequestRecord::end(Outcome outcome, const TokenUsage* usage) {
  {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(ended_, true)) return summary_;
    hold_places(0);
    summary_.outcome = outcome;
    summary_.total_seconds = steady_seconds() - arrival_;
    if (usage != nullptr) summary_.tokens = *usage;
  }
  // Outside the lock, which the engine's thread takes.
  if (generates_) traffic_->metrics.add_ending(summary_);
  if (on_end_) std::exchange(on_end_, nullptr)(summary_);
  return summary_;
}

void RequestRecord::end_in_failure(Outcome outcome, std::string_view message) {
  {
    const std::scoped_lock lock(mutex_);
    if (!ended_) summary_.failure = shortened(message);
  }
  end(outcome);
}

}  // namespace tandem
