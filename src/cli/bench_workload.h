#pragma once

#include <random>

#include "base/thread_pool.h"
#include "cli/commands.h"
#include "engine/engine.h"

namespace tandem {

// The prompt of each of the concurrent streams.
inline constexpr int kStreamPromptTokens = 64;

// Runs greedy requests with random prompts, which never meet the prefix cache. If there are
// adapters, the requests take them in turn. Rates are medians, in tokens a second.
class Workload {
 public:
  struct Decoding {
    double rate = 0;
    double serial_share = 0;  // of the time, outside the pool's loops
  };

  // A serial share needs the engine's `pool`, which must be timing its loops.
  Workload(Engine& engine, BenchFlags flags, const ThreadPool* pool = nullptr)
      : engine_(engine), flags_(std::move(flags)), pool_(pool) {}

  double prefill_rate();
  Decoding decode(int streams);
  // Of output tokens, from streams that each have a prompt.
  double concurrent_rate();

 private:
  struct Timing;
  struct Progress;

  Timing run(int streams, int prompt_tokens, int output_tokens);
  Request make_request(int prompt_tokens, int output_tokens);

  Engine& engine_;
  BenchFlags flags_;
  const ThreadPool* pool_;
  int requests_ = 0;
  std::mt19937 random_{1};
};

// Further streams would only wait, and the figures would not be those of so many.
int streams_that_fit(const BenchFlags& flags, const EngineLimits& limits);

}  // namespace tandem
