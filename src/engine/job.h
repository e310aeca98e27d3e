#pragma once

#include <atomic>
#include <optional>
#include <span>

#include "draft/speculator.h"
#include "engine/engine.h"
#include "engine/sequence.h"
#include "grammar/constraint.h"
#include "sampling/penalties.h"
#include "sampling/sampler.h"

namespace tandem {

// A request inside the engine.
class Job : public Sequence {
 public:
  // Throws an Error for a request that Engine::generate refuses.
  Job(Request request, EventSink sink, const EngineLimits& limits, double now = 0);

  // A job with active rules must be constrained before its first step. That can take seconds, and
  // throws.
  const Rules& rules() const { return request_.rules; }
  void constrain(Grammars& grammars);
  void open_draft(Speculator& speculator, bool forced);
  Draft* drafting() const { return drafting_.get(); }
  // Notes that a step has rows of it, and returns true the first time.
  bool start(double now);
  // Safe for several positions at once.
  void score_prompt(int position, std::span<const float> logits, Sampler& sampler);
  // Takes the logits of the last known row, and then of each drafted row that it asks for. Returns
  // the next one, counted from that first row, if the token that it has sampled was drafted.
  std::optional<int> sample(std::span<const float> logits, Sampler& sampler);
  // The node of the draft whose logits it took last.
  int node() const { return node_; }
  // Takes the new tokens, tells the sink, and returns what became of the draft.
  ByDrafter<DraftCount> advance();
  // Makes the draft ready for the next step, and returns whether there can be one.
  bool reset_draft();
  // What its grammar says comes next.
  std::span<const TokenId> forced() {
    return constraint_ ? constraint_->jump_forward() : std::span<const TokenId>();
  }
  void abort(const std::string& error);

  // Any thread may cancel.
  void cancel() { ended_ = true; }
  bool ended() const { return ended_; }

 private:
  int prompt_size() const { return static_cast<int>(request_.prompt.size()); }
  ScoredToken pick(int position, std::span<const float> logits, Sampler& sampler,
                   TokenMask mask) const;

  Request request_;
  EventSink sink_;
  int max_length_;  // of prompt and output together
  double arrival_;
  std::optional<double> queue_seconds_;
  Penalties penalties_;
  std::vector<ScoredToken> prompt_scores_;
  std::vector<ScoredToken> sampled_;
  std::unique_ptr<Constraint> constraint_;
  bool stopped_ = false;
  bool cornered_ = false;  // its grammar allows no token
  int node_ = 0;
  std::unique_ptr<Draft> drafting_;
  std::atomic<bool> ended_ = false;
};

}  // namespace tandem
