#include "engine/runtime.h"

#include "base/log.h"
#include "base/resources.h"
#include "base/units.h"

namespace tandem {

void log_plan(const ModelSpec& spec, const EngineOptions& options, const Plan& plan) {
  for (const std::string& warning : spec.warnings) log_warning("{}", warning);
  if (options.max_batch_prefill_tokens > plan.scheduler.max_prefill_rows) {
    log_warning("--max-batch-prefill-tokens is taken as {}, the most that a step holds",
                plan.scheduler.max_prefill_rows);
  }
  log_info("context of {} tokens; the KV cache grows to {} tokens ({})",
           plan.limits.max_total_tokens, plan.model.pages * kPageTokens,
           format_bytes(plan.cache_bytes));
  if (const StateCounts& states = plan.scheduler.cache.states; states.running > 0) {
    log_info("recurrent states grow to {} running and {} snapshots ({})", states.running,
             states.snapshots, format_bytes(plan.state_bytes));
  }
  for (std::size_t i = 0; i < spec.adapters.size(); ++i) {
    log_info("adapter {}, with a context of {} tokens", spec.adapters[i].source.name,
             plan.limits.adapter_contexts[i]);
  }
  log_info("speculation: {}", describe_speculation(options.draft, plan.drafter));
}

Runtime::Runtime(const std::filesystem::path& folder, const EngineOptions& options,
                 LazyTokenizer tokenizer)
    : spec_(without_lost_mtp(read_model_spec(folder, options.spec_options()), folder)),
      plan_(make_plan(spec_, options, available_memory())),
      cpu_(make_cpu(options)),
      costs_(ModelCost(spec_, options.precision), measure_rates(cpu_, spec_, options.precision)),
      model_(cpu_, folder, spec_, plan_.model),
      grammars_(std::move(tokenizer), spec_.vocab_size),
      engine_(cpu_, model_, grammars_, plan_.scheduler, costs_, plan_.limits,
              load_speculator({cpu_, folder, spec_, plan_.model}, options.draft.enabled,
                              plan_.drafter)) {
  log_info("loaded a {} model of {} parameters: {} of {} weights, {} kernels, {} thread(s)",
           spec_.family, format_count(ModelCost(spec_, options.precision).parameters()),
           format_bytes(plan_.weight_bytes), precision_name(options.precision),
           isa_name(cpu_.isa()), cpu_.threads());
  log_plan(spec_, options, plan_);
  const Forecast forecast = make_forecast(costs_, plan_.scheduler);
  log_info(
      "prefill budget of {} tokens a step, or {} beside a stream; expect {:.0f} tokens/s of "
      "prefill and {:.1f} of decode",
      forecast.prompts_only.tokens, forecast.beside_a_stream.tokens, forecast.prefill,
      forecast.decode);
}

}  // namespace tandem
