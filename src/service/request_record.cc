#include "service/request_record.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/log.h"
#include "service/request_error.h"

namespace tandem {
namespace {

void log_request(std::string_view route, const RequestSummary& request) {
  const auto count = [](auto value) { return static_cast<double>(value); };
  log_event("request",
            std::vector<LogField>{
                {"route", std::string(route)},
                {"outcome", std::string(kOutcomeNames[static_cast<int>(request.outcome)])},
                {"choices", count(request.choices)},
                {"prompt_tokens", count(request.tokens.prompt)},
                {"cached_tokens", count(request.tokens.cached)},
                {"generated_tokens", count(request.tokens.completion)},
                {"queue_ms", 1000 * request.queue_seconds},
                {"first_token_ms", 1000 * request.first_token_seconds},
                {"total_ms", 1000 * request.total_seconds}});
}

}  // namespace

RequestRecord::RequestRecord(std::shared_ptr<Traffic> traffic, std::string_view route,
                             bool generates)
    : traffic_(std::move(traffic)),
      route_(route),
      generates_(generates),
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

void RequestRecord::admit(const Engine& engine) const {
  if (traffic_->draining) throw RequestError(Refusal::kUnavailable, "the server is shutting down");
  if (!engine.takes_requests()) {
    throw RequestError(Refusal::kUnavailable,
                       "the engine has failed or is stuck; see the server's log");
  }
  require_room();
}

void RequestRecord::begin(std::span<const Request> requests) {
  const std::scoped_lock lock(mutex_);
  summary_.validation_seconds = steady_seconds() - arrival_;
  summary_.choices = static_cast<int>(requests.size());
  hold_places(summary_.choices);
  require_room();
  for (const Request& request : requests) {
    choices_.push_back({.counts_prompt = request.choice == 0});
    if (request.choice == 0) summary_.tokens.prompt += std::ssize(request.prompt);
    summary_.max_new_tokens = std::max(summary_.max_new_tokens, request.max_tokens);
  }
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
  if (!route_.empty()) log_request(route_, summary_);
  return summary_;
}

}  // namespace tandem
