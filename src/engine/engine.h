#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/sha256.h"
#include "base/token.h"
#include "engine/device_status.h"
#include "engine/step_report.h"
#include "grammar/rules.h"
#include "sampling/options.h"
#include "sampling/scored_token.h"

namespace tandem {

// One sequence to generate. Plain data, so that it can cross a network or be replayed.
struct Request {
  std::vector<TokenId> prompt;
  std::vector<TokenId> generated;  // output so far, when a request is resumed
  int max_tokens = 0;              // includes `generated`; 0 only reads the prompt
  std::vector<TokenId> stop_tokens;
  int min_tokens = 0;  // that come before any stop token, unless the grammar allows no other
  SamplingOptions sampling;
  std::uint64_t seed = 0;
  std::uint32_t choice = 0;
  int adapter = 0;      // counted from 1
  Sha256 cache_salt{};  // only requests with the same one share cached prefixes
  // If set, tokens carry their logprob and this many of the likeliest tokens.
  std::optional<int> logprobs;
  std::optional<int> prompt_logprobs;
  // Output tokens are scored by the distribution that they were drawn from, not the model's own.
  bool logprobs_after_sampling = false;
  std::vector<TokenId> prediction;  // of the output, to draft from
  Rules rules;       // a grammar needs a stop token, which it allows once it is complete
  int priority = 0;  // the lower goes first
};

enum class FinishReason { kStopToken, kLength, kError };

// What one step added to a request.
struct Event {
  // Only in the first event, if asked for: an entry for each prompt token after the first.
  std::vector<ScoredToken> prompt_scores;
  // With kStopToken, the last of these is the stop token.
  std::vector<ScoredToken> tokens;
  DraftCount draft;                    // the accepted ones are the first of `tokens`
  int cached_tokens = 0;               // prompt tokens that came from the prefix cache
  double queue_seconds = 0;            // from its arrival to its first step
  std::optional<FinishReason> finish;  // set in the event of the last token, if there is one
  std::string error;                   // with kError
};

// Runs on the engine's thread: it must hand the event over and return, without throwing.
using EventSink = std::function<void(Event)>;

// A request in progress. Destroying it cancels the request without waiting, so the sink may still
// be called once more, and must own what it uses.
class Generation {
 public:
  virtual ~Generation() = default;
};

struct EngineLimits {
  int max_total_tokens = 0;  // prompt and output together
  int vocab_size = 0;
  int kv_cache_tokens = 0;
  std::vector<int> adapter_contexts;  // each one's own max_total_tokens
  int max_sequences = 0;              // that run at once
  int cache_shards = 1;               // as in CacheGroup

  int context(int adapter) const {
    return adapter == 0 ? max_total_tokens : adapter_contexts[adapter - 1];
  }
  int longest_context() const {
    int longest = max_total_tokens;
    for (const int context : adapter_contexts) longest = context > longest ? context : longest;
    return longest;
  }
};

// Returns the length at which the sequence ends. Throws an Error if the prompt is empty, leaves no
// room for a token that is asked for, or has ids outside the vocabulary, or if there is no such
// adapter.
int check_request(const Request& request, const EngineLimits& limits);

struct RankStatus {
  std::string host;
  int first_layer = 0;
  int end_layer = 0;
  std::string device = "cpu";  // as --device spells it
};

struct ClusterStatus {
  std::vector<RankStatus> ranks;  // none in a single process
  int restarts = 0;
};

// Tokens in, tokens out. Any thread may call it.
class Engine {
 public:
  virtual ~Engine() = default;

  // Output ends with kLength at `max_tokens` or at the context's end. Throws as check_request does.
  [[nodiscard]] virtual std::unique_ptr<Generation> generate(Request request, EventSink sink) = 0;
  virtual const EngineLimits& limits() const = 0;
  // False once it has failed, and while a step is stuck.
  virtual bool healthy() const = 0;
  // An engine that recovers by itself takes requests meanwhile.
  virtual bool takes_requests() const { return healthy(); }
  virtual DeviceStatus device() const { return {}; }
  virtual ClusterStatus cluster() const { return {}; }
  // Replaces any earlier observer.
  virtual void observe(StepObserver observer) = 0;
};

}  // namespace tandem
