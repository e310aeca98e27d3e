#include "assembly/plan.h"

#include <algorithm>
#include <ranges>

#include "assembly/open_cpu.h"
#include "base/error.h"
#include "base/units.h"

namespace tandem {
namespace {

// By default, running sequences' recurrent states take at most this share of the spare memory, and
// so do snapshots, and those of extra rows.
constexpr int kStateShare = 6;
constexpr int kDefaultSnapshots = 128;
// By default the pool takes its share of the spare memory, and holds at most this many contexts.
constexpr int kDefaultContexts = 32;
// Beside other models' pools it takes less, but not under one context of up to this many pages.
constexpr int kSharedContextPages = 32768 / kPageTokens;
constexpr int kMostPages = (1 << 30) / kPageTokens;
constexpr int kMostPrefillRows = 1 << 15;
// By default a narrower cache group has at most this share of the first one's pages.
constexpr int kNarrowShare = 4;

// Below the 150 ms, or four decode steps, at which a stream is felt to stall, with room for noise.
constexpr TimeTarget kStreaming{.seconds = 0.09, .stretch = 3.2};
// Long enough that reading the weights hardly counts; a new arrival waits for one such step.
constexpr TimeTarget kPromptsOnly{.seconds = 1, .stretch = 12, .passes = 3};
// While a prompt's first chunk fills a pipeline and its last drains it, the other stages idle.
constexpr double kPipelineSeconds = 0.25;
// Under --max-step-ms: rows that cost next to nothing are still taken.
constexpr double kLeastStretch = 1.1;

// Where experts are paged, the spare memory is better left to them, once the context is useful.
constexpr double kPagingPoolShare = 0.1;
constexpr int kPagingPages = 8192 / kPageTokens;

struct ExpertBytes {
  std::int64_t all = 0;
  std::int64_t unused = 0;  // by any one token
};

ExpertBytes count_expert_bytes(const ModelProfile& profile) {
  ExpertBytes bytes;
  for (int index = 0; index < profile.layers(); ++index) {
    const CountingBackend::Work& work = profile.layer(index).work;
    bytes.all += work.expert.bytes * work.experts;
    bytes.unused += work.expert.bytes * (work.experts - work.experts_per_row);
  }
  return bytes;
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
    if (smaller != precision && bytes < memory) {
      remedy = fmt::format("Try --precision {} ({})", precision_name(smaller), format_bytes(bytes));
    }
  }
  fail("the model needs {} at {}, but {} is available. {}, or spread it: --pipeline 2 --hosts a,b",
       format_bytes(least_memory(spec, precision)), precision_name(precision), format_bytes(memory),
       remedy);
}

[[noreturn]] void refuse_machine(const Machine& machine, const Footprint& needed) {
  fail("{} needs {} for its part of the model, but {} is available there. {}", machine.name,
       format_bytes(needed.bytes({}) + needed.all_page_bytes()), format_bytes(machine.memory),
       machine.remedy);
}

[[noreturn]] void refuse_alone(const Blueprint& blueprint, const Plan& plan, std::int64_t memory,
                               std::int64_t page_bytes) {
  const Precision precision = blueprint.options.precision;
  if (memory - least_memory(blueprint.spec, precision) < page_bytes) {
    refuse_model(blueprint.spec, precision, memory);
  }
  if (const SpeculationNeeds needs = blueprint.speculation.needs(); needs.weight_bytes > 0) {
    fail("{} needs {}, which does not fit beside the model. Give --speculate off",
         needs.weights_name, format_bytes(needs.weight_bytes));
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
                          std::int64_t spare_pages, std::int64_t usual_pages) {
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
  const std::int64_t share = std::max<std::int64_t>(usual_pages / options.memory.kv_pools,
                                                    std::min(context_pages, kSharedContextPages));
  const std::int64_t pages =
      std::min({usual_pages, share, std::int64_t{kDefaultContexts} * context_pages});
  const std::int64_t kept =
      options.kept_limits ? divide_up(options.kept_limits->longest_context(), kPageTokens) : 0;
  return std::max<std::int64_t>({pages, std::min(kept, spare_pages), least_pages(options)});
}

StateCounts choose_states(const Blueprint& blueprint, std::int64_t state_bytes,
                          std::int64_t spare_bytes) {
  const EngineOptions& options = blueprint.options;
  if (state_bytes == 0) return {};
  const auto within_share = [&](int most) {
    return static_cast<int>(std::min<std::int64_t>(most, spare_bytes / kStateShare / state_bytes));
  };
  const StateCounts counts{
      options.max_batch_size.value_or(std::max(1, within_share(SchedulerOptions().max_sequences))),
      options.prefix_cache ? options.max_snapshots.value_or(within_share(kDefaultSnapshots)) : 0,
      within_share(blueprint.speculation.needs().extra_states)};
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
          std::min(a.lendable, b.lendable)};
}

// The most pages that the first group can have, if the whole cache must fit in `bytes`.
int pages_within(const Blueprint& blueprint, const Footprint& needed, std::int64_t bytes) {
  const auto counts = std::views::iota(1, kMostPages + 1);
  const auto too_many = std::ranges::partition_point(
      counts, [&](int pages) { return needed.cache_bytes(plan_cache(blueprint, pages)) <= bytes; });
  return static_cast<int>(too_many - counts.begin());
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

SchedulerOptions plan_steps(const Blueprint& blueprint) {
  const EngineOptions& options = blueprint.options;
  SchedulerOptions steps{.stages = options.layout.stages};
  steps.max_sequences = options.max_batch_size.value_or(steps.max_sequences);
  steps.max_prefill_rows = std::min(
      options.max_batch_prefill_tokens.value_or(options.usual_prefill_rows), kMostPrefillRows);
  steps.max_extra_rows = blueprint.speculation.needs().extra_rows;
  if (options.max_step_ms) {
    steps.streaming = steps.prompts_only = {*options.max_step_ms / 1000, kLeastStretch};
  } else if (!options.max_batch_prefill_tokens) {
    steps.streaming = kStreaming;
    steps.prompts_only = kPromptsOnly;
    if (steps.stages > 1) steps.prompts_only.seconds = kPipelineSeconds;
  }
  return steps;
}

std::vector<CacheGroup> plan_cache(const Blueprint& blueprint, int pages) {
  const SchedulerOptions steps = plan_steps(blueprint);
  // --kv-cache-tokens promises room for that many tokens, even in requests that fill no window.
  // Only a sharded pool has less for short ones.
  const int share = blueprint.options.kv_cache_tokens ? pages : pages / kNarrowShare;
  std::vector<CacheGroup> groups = cache_groups_of(blueprint);
  groups.front().pages = pages;
  for (CacheGroup& group : std::span(groups).subspan(1)) {
    // The most that one sequence holds, in a step full of its prompt.
    const std::int64_t span =
        divide_up(std::int64_t{*group.window} + steps.max_prefill_rows, kPageTokens) + 1;
    const std::int64_t wanted = std::min<std::int64_t>(share, steps.max_sequences * span);
    group.pages = static_cast<int>(std::min<std::int64_t>(pages, std::max(wanted, 2 * span)));
  }
  return groups;
}

Plan make_plan(const Blueprint& blueprint, std::int64_t memory, std::int64_t disk_bytes) {
  const int threads = thread_count(blueprint.options);
  const ModelPart whole = ModelPart::whole(blueprint.spec);
  Machine only{"this machine", memory, {{whole, threads}}};
  const Footprint needed =
      footprint_of(blueprint, whole, plan_steps(blueprint).max_rows(), threads);
  const auto [all, unused] = count_expert_bytes(blueprint.profile);
  const std::int64_t lacking = needed.bytes({}) + needed.all_page_bytes() - memory;
  // Where the weights fit, paging may still make room for a pool that the options ask for.
  const std::int64_t lacking_with_pool =
      needed.bytes(plan_cache(blueprint, least_pages(blueprint.options))) - memory;
  const std::int64_t shortfall = lacking > 0 ? lacking : lacking_with_pool;
  if (shortfall <= 0 || shortfall > unused) return make_plan(blueprint, {&only, 1});

  // With room for the index, and for what aligns each matrix.
  const std::int64_t on_disk = needed.weight_bytes + needed.weight_bytes / 256 + (4 << 20);
  if (on_disk > disk_bytes) {
    try {
      return make_plan(blueprint, {&only, 1});
    } catch (const Error& error) {
      fail("{}. Its experts could also be paged from a weight cache of {}: see --weight-cache-gib",
           error.what(), format_bytes(on_disk));
    }
  }
  only.memory += unused;
  const auto useful = static_cast<double>(needed.all_page_bytes() * kPagingPages);
  only.pool_share = std::clamp(useful / static_cast<double>(unused - lacking + 1), kPagingPoolShare,
                               only.pool_share);
  Plan plan = make_plan(blueprint, {&only, 1});
  plan.paged_bytes = all;
  return plan;
}

std::string describe_paging(const Plan& plan) {
  return fmt::format(
      "the model is larger than memory, so its {} of experts are read from the weight cache as "
      "tokens need them. The disk will set the speed",
      format_bytes(plan.paged_bytes));
}

Plan make_plan(const Blueprint& blueprint, std::span<const Machine> machines) {
  const ModelSpec& spec = blueprint.spec;
  const EngineOptions& options = blueprint.options;
  if (const int longest = longest_of(spec, spec.longest_context);
      options.max_total_tokens > longest) {
    fail(
        "--max-total-tokens {} is beyond the model's {} positions (max_position_embeddings). "
        "--rope-scaling and --rope-factor can stretch them",
        *options.max_total_tokens, longest);
  }
  Plan plan{.scheduler = plan_steps(blueprint)};
  std::vector<Footprint> needs(machines.size());
  const auto spare_bytes = [&](std::size_t index) {
    return machines[index].memory - needs[index].weight_bytes - needs[index].working_bytes;
  };
  StateCounts states;
  for (std::size_t i = 0; i < machines.size(); ++i) {
    Footprint& needed = needs[i] = {.weight_bytes = machines[i].moved_bytes};
    for (const auto& [part, threads] : machines[i].ranks) {
      needed += footprint_of(blueprint, part, plan.scheduler.max_rows(), threads);
    }
    if (spare_bytes(i) < needed.all_page_bytes() + needed.state_bytes) {
      if (options.layout.ranks() > 1 || machines.size() > 1) refuse_machine(machines[i], needed);
      refuse_alone(blueprint, plan, machines[i].memory, needed.all_page_bytes());
    }
    const std::int64_t pool_bytes = needed.cache_bytes(plan_cache(blueprint, least_pages(options)));
    states =
        fewest(states, choose_states(blueprint, needed.state_bytes,
                                     std::max(needed.state_bytes, spare_bytes(i) - pool_bytes)));
  }
  if (states.running > 0) {
    plan.scheduler.max_sequences = states.running;
    plan.scheduler.max_extra_rows = states.lendable;
  }

  Footprint total;
  int spare_pages = kMostPages;
  int usual_pages = kMostPages;
  for (std::size_t i = 0; i < machines.size(); ++i) {
    total += needs[i];
    const std::int64_t spare = spare_bytes(i) - states.total() * needs[i].state_bytes;
    spare_pages = std::min(spare_pages, pages_within(blueprint, needs[i], spare));
    usual_pages =
        std::min(usual_pages, pages_within(blueprint, needs[i],
                                           static_cast<std::int64_t>(static_cast<double>(spare) *
                                                                     machines[i].pool_share)));
  }
  const int pages = static_cast<int>(choose_pages(spec, options, spare_pages, usual_pages));
  const std::vector<CacheGroup> groups = plan_cache(blueprint, pages);
  plan.weight_bytes = total.weight_bytes;
  plan.state_bytes = states.total() * total.state_bytes;
  plan.cache_bytes = total.cache_bytes(groups);
  for (const Footprint& needed : needs) {
    plan.machine_bytes.push_back(needed.bytes(groups) + (states.total() - 1) * needed.state_bytes);
  }
  if (pages > spare_pages) {
    fail("a KV cache of {} tokens needs {}, but only {} tokens fit beside the weights. Lower {}",
         pages * kPageTokens, format_bytes(plan.cache_bytes), spare_pages * kPageTokens,
         options.kv_cache_tokens ? "--kv-cache-tokens" : "--max-total-tokens");
  }
  plan.limits = choose_limits(spec, options, pages);
  plan.limits.cache_shards = groups.front().shards;
  plan.limits.max_sequences = plan.scheduler.max_sequences;
  const SpeculationNeeds speculation = blueprint.speculation.needs();
  plan.scheduler.cache = {groups, options.prefix_cache, states, speculation.lookahead};
  plan.model = {blueprint.profile.formats, plan.scheduler.max_rows(), groups, states.total(),
                speculation.hidden_states};
  return plan;
}

}  // namespace tandem
