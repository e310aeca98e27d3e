#include "engine/plan.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "model/transformer.h"

namespace tandem {
namespace {

// Activations, logits, the tokenizer and connections.
constexpr std::int64_t kWorkingBytes = 128 << 20;
// By default the pool takes at most half of the spare memory, and holds at most this many contexts.
constexpr int kDefaultContexts = 32;
constexpr std::int64_t kMostPages = (1 << 30) / kPageTokens;

[[noreturn]] void refuse_model(const ModelSpec& spec, Precision precision, std::int64_t memory) {
  std::string remedy = "Use a smaller model, or a machine with more memory";
  for (const Precision smaller : {Precision::kInt4, Precision::kInt8, Precision::kBf16}) {
    const std::int64_t bytes = packed_bytes(spec, smaller) + kWorkingBytes;
    if (smaller > precision && bytes < memory) {
      remedy = fmt::format("Try --precision {} ({})", precision_name(smaller), format_bytes(bytes));
    }
  }
  fail("the model needs {} at {}, but {} is available. {}",
       format_bytes(packed_bytes(spec, precision) + kWorkingBytes), precision_name(precision),
       format_bytes(memory), remedy);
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

Plan make_plan(const ModelSpec& spec, const EngineOptions& options, std::int64_t memory) {
  if (options.max_total_tokens > spec.max_positions) {
    fail("--max-total-tokens {} is beyond the model's {} positions (max_position_embeddings)",
         *options.max_total_tokens, spec.max_positions);
  }
  Plan plan{.weight_bytes = packed_bytes(spec, options.precision)};
  const auto page_bytes = static_cast<std::int64_t>(KvStore::page_bytes(
      spec.heads, static_cast<int>(spec.layers.size()), cache_type(options.precision)));
  const std::int64_t spare_pages = (memory - plan.weight_bytes - kWorkingBytes) / page_bytes;
  if (spare_pages < 1) refuse_model(spec, options.precision, memory);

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
  plan.scheduler.max_prefill_rows =
      options.max_batch_prefill_tokens.value_or(plan.scheduler.max_prefill_rows);
  plan.model = {options.precision, plan.scheduler.max_rows(), pages};
  return plan;
}

}  // namespace tandem
