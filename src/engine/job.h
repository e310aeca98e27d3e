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
  Job(Request request, EventSink sink, const EngineLimits& limits);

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

  Request request_;
  EventSink sink_;
  int max_length_;  // of prompt and output together
  Penalties penalties_;
  std::vector<ScoredToken> prompt_scores_;
  std::optional<ScoredToken> sampled_;
  std::atomic<bool> ended_ = false;
};

}  // namespace tandem
