#include "cli/bench_workload.h"

#include <algorithm>
#include <latch>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "cache/cache_group.h"

namespace tandem {
namespace {

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace

struct Workload::Timing {
  double first_token = 0;  // seconds from the start, until every stream has one
  double last_token = 0;
  std::size_t tokens_between = 0;
  double in_loops_between = 0;
};

// Timed on the engine's thread, so that no other thread wakes during a run.
struct Workload::Progress {
  Progress(int streams, const ThreadPool* timed) : open(streams), pool(timed) {}

  void note(const Event& event, bool first) {
    const double in_loops = pool != nullptr ? pool->seconds_in_loops() : 0;
    timing.last_token = steady_seconds() - start;
    timing.tokens_between += event.tokens.size();
    if (first) {
      timing = {timing.last_token, timing.last_token};
      in_loops_before = in_loops;
    }
    timing.in_loops_between = in_loops - in_loops_before;
    if (event.finish == FinishReason::kError) error = event.error;
    if (event.finish) open.count_down();
  }

  double start = steady_seconds();
  double in_loops_before = 0;
  Timing timing;
  std::string error;
  std::latch open;
  const ThreadPool* pool;
};

double Workload::prefill_rate() {
  run(1, flags_.prompt_tokens, 1);  // touches the scratch memory
  std::vector<double> rates(flags_.repeats);
  for (double& rate : rates)
    rate = flags_.prompt_tokens / run(1, flags_.prompt_tokens, 1).first_token;
  return median_of(rates);
}

Workload::Decoding Workload::decode(int streams) {
  std::vector<double> rates;
  std::vector<double> serial_shares;
  for (int repeat = 0; repeat < flags_.repeats; ++repeat) {
    const Timing timing = run(streams, 1, flags_.output_tokens + 1);
    const double seconds = timing.last_token - timing.first_token;
    rates.push_back(static_cast<double>(timing.tokens_between) / seconds);
    serial_shares.push_back(1 - timing.in_loops_between / seconds);
  }
  return {median_of(rates), median_of(serial_shares)};
}

double Workload::concurrent_rate() {
  std::vector<double> rates(flags_.repeats);
  for (double& rate : rates) {
    rate = flags_.streams * flags_.output_tokens /
           run(flags_.streams, kStreamPromptTokens, flags_.output_tokens).last_token;
  }
  return median_of(rates);
}

Workload::Timing Workload::run(int streams, int prompt_tokens, int output_tokens) {
  if (prompt_tokens + output_tokens > engine_.limits().max_total_tokens) {
    fail(
        "{} + {} tokens do not fit in the context of {}. Lower --prompt-tokens or "
        "--output-tokens",
        prompt_tokens, output_tokens, engine_.limits().max_total_tokens);
  }
  const auto progress = std::make_shared<Progress>(streams, pool_);
  std::vector<std::unique_ptr<Generation>> generations(streams);
  for (auto& generation : generations) {
    generation = engine_.generate(make_request(prompt_tokens, output_tokens),
                                  [progress, first = true](const Event& event) mutable {
                                    progress->note(event, std::exchange(first, false));
                                  });
  }
  progress->open.wait();
  if (!progress->error.empty()) throw Error(progress->error);
  return progress->timing;
}

Request Workload::make_request(int prompt_tokens, int output_tokens) {
  Request request{.max_tokens = output_tokens, .sampling = {.temperature = 0}};
  const int adapters = static_cast<int>(engine_.limits().adapter_contexts.size());
  if (adapters > 0) request.adapter = 1 + requests_++ % adapters;
  std::uniform_int_distribution<TokenId> any_token(0, engine_.limits().vocab_size - 1);
  for (int i = 0; i < prompt_tokens; ++i) request.prompt.push_back(any_token(random_));
  return request;
}

int streams_that_fit(const BenchFlags& flags, const EngineLimits& limits) {
  const int pages_each = divide_up(kStreamPromptTokens + flags.output_tokens, kPageTokens);
  // The first shard fills first.
  const CacheGroup pool{.pages = limits.kv_cache_tokens / kPageTokens,
                        .shards = limits.cache_shards};
  const int in_cache = std::max(1, pool.count_in(0, pool.pages) / pool.count_in(0, pages_each));
  const int streams = std::min({flags.streams, limits.max_sequences, in_cache});
  if (streams < flags.streams) {
    log_warning("only {} of {} streams can run at once, so that many are measured. Raise {}",
                streams, flags.streams,
                streams == in_cache ? "--kv-cache-tokens" : "--max-batch-size");
  }
  return streams;
}

}  // namespace tandem
