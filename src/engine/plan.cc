#include "engine/plan.h"

#include <algorithm>

#include "base/error.h"
#include "base/resources.h"
#include "base/units.h"
#include "model/formats.h"
#include "model/model_cost.h"

namespace tandem {
namespace {

// Activations, logits, the tokenizer and connections.
constexpr std::int64_t kWorkingBytes = 128 << 20;
// By default the pool takes at most half of the spare memory, and holds at most this many contexts.
constexpr int kDefaultContexts = 32;
constexpr std::int64_t kMostPages = (1 << 30) / kPageTokens;
constexpr int kMostPrefillRows = 1 << 15;

// Below the 150 ms, or four decode steps, at which a stream is felt to stall, with room for noise.
constexpr TimeTarget kStreaming{.seconds = 0.09, .stretch = 3.2};
// Long enough that reading the weights hardly counts; a new arrival waits for one such step.
constexpr TimeTarget kPromptsOnly{.seconds = 1, .stretch = 12};
// Under --max-step-ms: rows that cost next to nothing are still taken.
constexpr double kLeastStretch = 1.1;

std::int64_t page_bytes_of(const ModelSpec& spec, Precision precision) {
  if (!spec.runnable) return ModelCost(spec, precision).kv_bytes_per_token() * kPageTokens;
  return static_cast<std::int64_t>(
      KvStore::page_bytes(spec.heads, static_cast<int>(spec.layers.size()), cache_type(precision)));
}

// kWorkingBytes covers the default number of rows.
std::int64_t bytes_of_further_rows(const ModelSpec& spec, const SchedulerOptions& steps) {
  const std::int64_t floats = 2LL * spec.hidden_size + spec.heads.projected_width() +
                              2LL * spec.heads.query_width() + spec.mlp_size;
  return 4 * floats * std::max(0, steps.max_rows() - SchedulerOptions().max_rows());
}

[[noreturn]] void refuse_model(const ModelSpec& spec, Precision precision, std::int64_t memory) {
  std::string remedy = "Use a smaller model, or a machine with more memory";
  for (const Precision smaller : {Precision::kInt4, Precision::kInt8, Precision::kBf16}) {
    const std::int64_t bytes = least_memory(spec, smaller);
    if (smaller > precision && bytes < memory) {
      remedy = fmt::format("Try --precision {} ({})", precision_name(smaller), format_bytes(bytes));
    }
  }
  fail("the model needs {} at {}, but {} is available. {}",
       format_bytes(least_memory(spec, precision)), precision_name(precision), format_bytes(memory),
       remedy);
}

std::int64_t choose_pages(const ModelSpec& spec, const EngineOptions& options,
                          std::int64_t spare_pages) {
  const int context_pages =
      divide_up(options.max_total_tokens.value_or(spec.max_positions), kPageTokens);
  if (options.kv_cache_tokens) {
    const int pages = divide_up(*options.kv_cache_tokens, kPageTokens);
    if (options.max_total_tokens && context_pages > pages) {
      fail("--kv-cache-tokens {} cannot hold one request of --max-total-tokens {}",
           *options.kv_cache_tokens, *options.max_total_tokens);
    }
    return pages;
  }
  const std::int64_t pages =
      std::min({spare_pages / 2, std::int64_t{kDefaultContexts} * context_pages, kMostPages});
  return std::max<std::int64_t>(pages, options.max_total_tokens ? context_pages : 1);
}

}  // namespace

Cpu make_cpu(const EngineOptions& options) {
  return {options.isa.value_or(supported_isas().back()),
          options.threads ? *options.threads : compute_threads(allowed_cores())};
}

std::int64_t least_memory(const ModelSpec& spec, Precision precision) {
  return ModelCost(spec, precision).weight_bytes() + kWorkingBytes;
}

SchedulerOptions plan_steps(const EngineOptions& options) {
  SchedulerOptions steps;
  steps.max_sequences = options.max_batch_size.value_or(steps.max_sequences);
  steps.max_prefill_rows =
      std::min(options.max_batch_prefill_tokens.value_or(steps.max_prefill_rows), kMostPrefillRows);
  if (options.max_step_ms) {
    steps.streaming = steps.prompts_only = {*options.max_step_ms / 1000, kLeastStretch};
  } else if (!options.max_batch_prefill_tokens) {
    steps.streaming = kStreaming;
    steps.prompts_only = kPromptsOnly;
  }
  return steps;
}

Plan make_plan(const ModelSpec& spec, const EngineOptions& options, std::int64_t memory) {
  if (options.max_total_tokens > spec.max_positions) {
    fail("--max-total-tokens {} is beyond the model's {} positions (max_position_embeddings)",
         *options.max_total_tokens, spec.max_positions);
  }
  Plan plan{.scheduler = plan_steps(options),
            .weight_bytes = ModelCost(spec, options.precision).weight_bytes()};
  const std::int64_t page_bytes = page_bytes_of(spec, options.precision);
  const std::int64_t spare_bytes = memory - plan.weight_bytes - kWorkingBytes;
  if (spare_bytes < page_bytes) refuse_model(spec, options.precision, memory);
  const std::int64_t spare_pages =
      (spare_bytes - bytes_of_further_rows(spec, plan.scheduler)) / page_bytes;
  if (spare_pages < 1) {
    fail("a step of {} rows does not fit beside the weights. Lower --max-batch-prefill-tokens",
         plan.scheduler.max_rows());
  }

  const int pages = static_cast<int>(choose_pages(spec, options, spare_pages));
  plan.cache_bytes = pages * page_bytes;
  if (pages > spare_pages) {
    fail("a KV cache of {} tokens needs {}, but only {} tokens fit beside the weights. Lower {}",
         pages * kPageTokens, format_bytes(plan.cache_bytes), spare_pages * kPageTokens,
         options.kv_cache_tokens ? "--kv-cache-tokens" : "--max-total-tokens");
  }
  plan.max_total_tokens =
      options.max_total_tokens.value_or(std::min(spec.max_positions, pages * kPageTokens));
  plan.scheduler.cache = {pages, options.prefix_cache, spec.window()};
  plan.model = {options.precision, plan.scheduler.max_rows(), pages};
  return plan;
}

}  // namespace tandem
