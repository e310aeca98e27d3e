#pragma once

#include <atomic>
#include <optional>
#include <span>

#include "engine/engine.h"
#include "engine/scheduler.h"
#include "sampling/penalties.h"
#include "sampling/sampler.h"

namespace tandem {

// A request inside the engine.
class Job : public Sequence {
 public:
  // Throws an Error for a request that Engine::generate refuses.
  Job(Request request, EventSink sink, const EngineLimits& limits, double now = 0);

  // Notes that a step has rows of it, and returns true the first time.
  bool start(double now);
  // Scores the prompt's next token, or samples a new one. Safe for several positions at once.
  void read_logits(int position, std::span<const float> logits, Sampler& sampler);
  // Once the last known row has been read: takes the new token, and tells the sink.
  void advance();
  void abort(const std::string& error);

  // Any thread may cancel.
  void cancel() { ended_ = true; }
  bool ended() const { return ended_; }

 private:
  int prompt_size() const { return static_cast<int>(request_.prompt.size()); }
  ScoredToken sample(std::span<const float> logits, Sampler& sampler) const;

  Request request_;
  EventSink sink_;
  int max_length_;  // of prompt and output together
  double arrival_;
  std::optional<double> queue_seconds_;
  Penalties penalties_;
  std::vector<ScoredToken> prompt_scores_;
  std::optional<ScoredToken> sampled_;
  std::atomic<bool> ended_ = false;
};

}  // namespace tandem
