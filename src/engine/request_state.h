#pragma once

#include <atomic>
#include <optional>
#include <span>

#include "engine/engine.h"
#include "engine/mask_workers.h"
#include "engine/sequence.h"
#include "sampling/penalties.h"
#include "sampling/sampler.h"
#include "sampling/stop_ban.h"

namespace tandem {

// A request inside the engine.
class RequestState : public Sequence {
 public:
  // Throws an Error for a request that Engine::generate refuses.
  RequestState(Request request, EventSink sink, const EngineLimits& limits, double now = 0);
  RequestState(const RequestState&) = delete;
  RequestState& operator=(const RequestState&) = delete;
  ~RequestState();

  // A request with active rules must be constrained before its first step. That can take seconds,
  // and throws.
  const Rules& rules() const { return request_.rules; }
  // Without `workers`, steps work out its masks themselves.
  void constrain(Grammars& grammars, MaskWorkers* workers = nullptr);
  void want_jump_forward() { wants_jump_forward_ = true; }
  const Request& request() const { return request_; }
  // Notes that a step has rows of it, and returns true the first time.
  bool start(double now);
  // Safe for several positions at once.
  void score_prompt(int position, std::span<const float> logits, Sampler& sampler);
  // For up to this many calls of sample().
  void expect_tokens(int count) { sampled_.reserve(count); }
  // Takes the logits of the last known row, and then of the rows that follow it. Returns the token,
  // unless the output ends here, or its mask is late: then it holds the logits.
  std::optional<TokenId> sample(std::span<const float> logits, Sampler& sampler,
                                const MaskWait& wait);
  // If not, the best token of each row is all that it needs to go on.
  bool needs_whole_logits() const;
  // In place of sample().
  std::optional<TokenId> take_best(TokenId best);
  bool is_held() const { return !held_logits_.empty(); }
  // Samples from the held logits, if their mask comes within `seconds`.
  bool sample_held(Sampler& sampler, double seconds);
  // Makes the sampled tokens known, and returns how many they are.
  int take_sampled();
  // Then tells the sink, unless it is held and has nothing new.
  void deliver(const DraftCount& draft);
  // What its grammar says comes next.
  std::span<const TokenId> jump_forward(const MaskWait& wait) {
    return masks_ ? masks_->jump_forward(wait) : std::span<const TokenId>();
  }
  void abort(const std::string& error);

  // Any thread may cancel.
  void cancel() { ended_ = true; }
  bool ended() const { return ended_; }

 private:
  int prompt_size() const { return static_cast<int>(request_.prompt.size()); }
  std::optional<TokenId> sample_under_mask(std::span<const float> logits, Sampler& sampler);
  // Returns it, unless the output ends there.
  std::optional<TokenId> add_sampled(ScoredToken scored);
  ScoredToken pick(int position, std::span<const float> logits, Sampler& sampler,
                   TokenMask mask) const;

  Request request_;
  EventSink sink_;
  double arrival_;
  std::optional<double> queue_seconds_;
  Penalties penalties_;
  StopBan stop_ban_;
  std::vector<ScoredToken> prompt_scores_;
  std::vector<ScoredToken> sampled_;
  DraftCount draft_;  // since the last event
  std::shared_ptr<MaskTask> masks_;
  std::vector<float> held_logits_;
  bool wants_jump_forward_ = false;
  bool stopped_ = false;
  std::atomic<const char*> failure_ = nullptr;  // a prompt's rows are scored on several threads
  std::atomic<bool> ended_ = false;
};

}  // namespace tandem
