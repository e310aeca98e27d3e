#include "engine/plan.h"

#include <algorithm>

#include "base/error.h"
#include "base/resources.h"
#include "base/topology.h"
#include "base/units.h"
#include "cache/kv_store.h"
#include "kernels/matrix.h"
#include "model/formats.h"
#include "model/model.h"
#include "model/model_cost.h"

namespace tandem {
namespace {

constexpr std::int64_t kLeastWorkingBytes = 128 << 20;
constexpr std::int64_t kFrontBytes = 32 << 20;  // the tokenizer and connections
// By default, running sequences' recurrent states take at most this share of the spare memory, and
// so do snapshots, and those of drafted rows.
constexpr int kStateShare = 6;
constexpr int kDefaultSnapshots = 128;
// By default the pool takes at most half of the spare memory, and holds at most this many contexts.
constexpr int kDefaultContexts = 32;
constexpr std::int64_t kMostPages = (1 << 30) / kPageTokens;
constexpr int kMostPrefillRows = 1 << 15;
constexpr int kMostDraftRows = 96;
constexpr int kMostForcedRows = 512;
constexpr int kMostDraftStates = 48;

// Below the 150 ms, or four decode steps, at which a stream is felt to stall, with room for noise.
constexpr TimeTarget kStreaming{.seconds = 0.09, .stretch = 3.2};
// Long enough that reading the weights hardly counts; a new arrival waits for one such step.
constexpr TimeTarget kPromptsOnly{.seconds = 1, .stretch = 12, .passes = 3};
// While a prompt's first chunk fills a pipeline and its last drains it, the other stages idle.
constexpr double kPipelineSeconds = 0.25;
// Under --max-step-ms: rows that cost next to nothing are still taken.
constexpr double kLeastStretch = 1.1;

std::int64_t page_bytes_of(const ModelSpec& spec, LayerRange layers, Precision precision) {
  return static_cast<std::int64_t>(KvStore::page_bytes(
      spec.heads, layers.size() - count_recurrent_layers(spec, layers), cache_type(precision)));
}

std::int64_t working_bytes(const ModelSpec& spec, const ModelCost& cost, int rows, int threads) {
  // Attention has room for as many rows' partials again as a step has by default.
  const std::int64_t partials =
      4LL * spec.heads.output_width() * SchedulerOptions().max_prefill_rows;
  const std::int64_t logits = spec.vocab_size * (4LL * Model::kLogitRows + 20LL * threads);
  return std::max(kLeastWorkingBytes, kFrontBytes + cost.row_bytes() * rows + partials + logits);
}

// Of the model's `context` and its adapters' own.
int longest_of(const ModelSpec& spec, int context) {
  for (const AdapterSpec& adapter : spec.adapters)
    context = std::max(context, adapter.context.value_or(0));
  return context;
}

[[noreturn]] void refuse_model(const ModelSpec& spec, Precision precision, std::int64_t memory) {
  std::string remedy = "Use a smaller model";
  for (const Precision smaller : {Precision::kInt4, Precision::kInt8, Precision::kBf16}) {
    const std::int64_t bytes = least_memory(spec, smaller);
    if (smaller > precision && bytes < memory) {
      remedy = fmt::format("Try --precision {} ({})", precision_name(smaller), format_bytes(bytes));
    }
  }
  fail("the model needs {} at {}, but {} is available. {}, or spread it: --pipeline 2 --hosts a,b",
       format_bytes(least_memory(spec, precision)), precision_name(precision), format_bytes(memory),
       remedy);
}

[[noreturn]] void refuse_machine(const Machine& machine, const Footprint& needed) {
  fail(
      "{} needs {} for its part of the model, but {} is available there. Add hosts, or give a "
      "lower --precision or another --layer-split",
      machine.name, format_bytes(needed.bytes(1, 1)), format_bytes(machine.memory));
}

[[noreturn]] void refuse_alone(const ModelSpec& spec, const EngineOptions& options,
                               const Plan& plan, std::int64_t memory, std::int64_t page_bytes) {
  if (memory - least_memory(spec, options.precision) < page_bytes) {
    refuse_model(spec, options.precision, memory);
  }
  if (plan.drafter) {
    fail("the {} drafter needs {}, which does not fit beside the model. Give --speculate off",
         kDrafterNames[plan.drafter->kind], format_bytes(plan.drafter->weight_bytes));
  }
  fail("a step of {} rows does not fit beside the weights. Lower --max-batch-prefill-tokens",
       plan.scheduler.max_rows());
}

// That the pool has to have.
int least_pages(const EngineOptions& options) {
  return divide_up(options.kv_cache_tokens.value_or(options.max_total_tokens.value_or(1)),
                   kPageTokens);
}

std::int64_t choose_pages(const ModelSpec& spec, const EngineOptions& options,
                          std::int64_t spare_pages) {
  const int context_pages = divide_up(
      options.max_total_tokens.value_or(longest_of(spec, spec.usual_context)), kPageTokens);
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
  const std::int64_t kept =
      options.kept_limits ? divide_up(options.kept_limits->longest_context(), kPageTokens) : 0;
  return std::max<std::int64_t>({pages, std::min(kept, spare_pages), least_pages(options)});
}

StateCounts choose_states(const EngineOptions& options, std::int64_t state_bytes,
                          std::int64_t spare_bytes) {
  if (state_bytes == 0) return {};
  const auto within_share = [&](int most) {
    return static_cast<int>(std::min<std::int64_t>(most, spare_bytes / kStateShare / state_bytes));
  };
  const StateCounts counts{
      options.max_batch_size.value_or(std::max(1, within_share(SchedulerOptions().max_sequences))),
      options.prefix_cache ? options.max_snapshots.value_or(within_share(kDefaultSnapshots)) : 0,
      options.draft.enabled ? within_share(kMostDraftStates) : 0};
  if (counts.total() * state_bytes > spare_bytes) {
    fail(
        "{} recurrent states need {}, but {} is left beside the weights. Lower --max-batch-size or "
        "--max-snapshots",
        counts.total(), format_bytes(counts.total() * state_bytes), format_bytes(spare_bytes));
  }
  return counts;
}

// Counts without running states are those of a machine that has no recurrent layer.
StateCounts fewest(const StateCounts& a, const StateCounts& b) {
  if (a.running == 0 || b.running == 0) return a.running == 0 ? b : a;
  return {std::min(a.running, b.running), std::min(a.snapshots, b.snapshots),
          std::min(a.drafts, b.drafts)};
}

EngineLimits choose_limits(const ModelSpec& spec, const EngineOptions& options, int pages) {
  const int pool = pages * kPageTokens;
  if (const auto& kept = options.kept_limits) {
    EngineLimits limits{std::min(kept->max_total_tokens, pool), kept->vocab_size, pool};
    for (const int context : kept->adapter_contexts)
      limits.adapter_contexts.push_back(std::min(context, pool));
    return limits;
  }
  const int most = options.max_total_tokens.value_or(pool);
  const int base =
      std::min(most, options.max_total_tokens ? spec.longest_context : spec.usual_context);
  EngineLimits limits{base, spec.vocab_size, pool};
  for (const AdapterSpec& adapter : spec.adapters) {
    limits.adapter_contexts.push_back(std::min(most, adapter.context.value_or(base)));
  }
  return limits;
}

}  // namespace

int thread_count(const EngineOptions& options) {
  return options.threads ? *options.threads : compute_threads(allowed_cores());
}

Cpu make_cpu(const EngineOptions& options) {
  return {options.isa.value_or(supported_isas().back()), place_threads(thread_count(options))};
}

std::int64_t least_memory(const ModelSpec& spec, Precision precision) {
  const ModelCost cost(spec, precision);
  return cost.weight_bytes() + working_bytes(spec, cost, SchedulerOptions().max_rows(), 1) +
         cost.state_bytes();
}

SchedulerOptions plan_steps(const EngineOptions& options) {
  SchedulerOptions steps{.stages = options.layout.stages};
  steps.max_sequences = options.max_batch_size.value_or(steps.max_sequences);
  steps.max_prefill_rows =
      std::min(options.max_batch_prefill_tokens.value_or(steps.max_prefill_rows), kMostPrefillRows);
  if (const DraftOptions& draft = options.draft; draft.enabled) {
    steps.drafts = {draft.forced > 0 ? kMostForcedRows : kMostDraftRows, draft.forced, draft.width};
  }
  if (options.max_step_ms) {
    steps.streaming = steps.prompts_only = {*options.max_step_ms / 1000, kLeastStretch};
  } else if (!options.max_batch_prefill_tokens) {
    steps.streaming = kStreaming;
    steps.prompts_only = kPromptsOnly;
    if (steps.stages > 1) steps.prompts_only.seconds = kPipelineSeconds;
  }
  return steps;
}

Footprint footprint_of(const ModelSpec& spec, const EngineOptions& options,
                       const std::optional<DrafterSpec>& drafter, const ModelPart& part,
                       int threads) {
  const Precision precision = options.precision;
  const ModelCost cost(spec, precision, part);
  Footprint needed{cost.weight_bytes(),
                   working_bytes(spec, cost, plan_steps(options).max_rows(), threads),
                   page_bytes_of(spec, part.layers, precision), cost.state_bytes()};
  if (!drafter || part.layers.first > 0) return needed;
  if (part.ends) needed.weight_bytes += drafter->weight_bytes;
  if (const auto& layer = drafter->layer) {
    needed.page_bytes += page_bytes_of(*layer, LayerRange::all(*layer), precision);
  }
  return needed;
}

Plan make_plan(const ModelSpec& spec, const EngineOptions& options, std::int64_t memory) {
  const Machine only{"this machine", memory, {{ModelPart::whole(spec), thread_count(options)}}};
  return make_plan(spec, options, {&only, 1});
}

Plan make_plan(const ModelSpec& spec, const EngineOptions& options,
               std::span<const Machine> machines) {
  if (const int longest = longest_of(spec, spec.longest_context);
      options.max_total_tokens > longest) {
    fail(
        "--max-total-tokens {} is beyond the model's {} positions (max_position_embeddings). "
        "--rope-scaling and --rope-factor can stretch them",
        *options.max_total_tokens, longest);
  }
  Plan plan{.scheduler = plan_steps(options)};
  plan.drafter = read_drafter_spec(spec, options.draft, options.precision);
  std::vector<Footprint> needs(machines.size());
  const auto spare_bytes = [&](std::size_t index) {
    return machines[index].memory - needs[index].weight_bytes - needs[index].working_bytes;
  };
  StateCounts states;
  for (std::size_t i = 0; i < machines.size(); ++i) {
    Footprint& needed = needs[i];
    for (const auto& [part, threads] : machines[i].ranks) {
      needed += footprint_of(spec, options, plan.drafter, part, threads);
    }
    if (spare_bytes(i) < needed.page_bytes + needed.state_bytes) {
      if (options.layout.ranks() > 1) refuse_machine(machines[i], needed);
      refuse_alone(spec, options, plan, machines[i].memory, needed.page_bytes);
    }
    const std::int64_t pool_bytes = least_pages(options) * needed.page_bytes;
    states =
        fewest(states, choose_states(options, needed.state_bytes,
                                     std::max(needed.state_bytes, spare_bytes(i) - pool_bytes)));
  }
  if (states.running > 0) {
    plan.scheduler.max_sequences = states.running;
    plan.scheduler.drafts = {states.drafts, options.draft.forced, 1};
  }

  Footprint total;
  std::int64_t spare_pages = std::numeric_limits<std::int64_t>::max();
  for (std::size_t i = 0; i < machines.size(); ++i) {
    total += needs[i];
    spare_pages = std::min(spare_pages, (spare_bytes(i) - states.total() * needs[i].state_bytes) /
                                            needs[i].page_bytes);
  }
  const int pages = static_cast<int>(choose_pages(spec, options, spare_pages));
  plan.weight_bytes = total.weight_bytes;
  plan.state_bytes = states.total() * total.state_bytes;
  plan.cache_bytes = pages * total.page_bytes;
  if (pages > spare_pages) {
    fail("a KV cache of {} tokens needs {}, but only {} tokens fit beside the weights. Lower {}",
         pages * kPageTokens, format_bytes(plan.cache_bytes), spare_pages * kPageTokens,
         options.kv_cache_tokens ? "--kv-cache-tokens" : "--max-total-tokens");
  }
  plan.limits = choose_limits(spec, options, pages);
  plan.scheduler.cache = {pages, options.prefix_cache, spec.window(), states,
                          plan.drafter && plan.drafter->layer ? 1 : 0};
  plan.model = {options.precision, plan.scheduler.max_rows(), pages, states.total()};
  if (plan.drafter) plan.model.taps = plan.drafter->taps;
  return plan;
}

}  // namespace tandem
