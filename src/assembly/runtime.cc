#include "assembly/runtime.h"

#include "base/log.h"
#include "base/units.h"
#include "engine/forecast.h"

namespace tandem {
namespace {

Plan plan_and_announce(const Deployment& deployment, const StateReader& reader) {
  const Blueprint& blueprint = deployment.blueprint();
  if (const std::string& trouble = deployment.gpu_trouble(); !trouble.empty())
    log_warning("taking the CPU, since {}", trouble);
  log_info("device: {}", deployment.describe());
  Plan plan = deployment.plan();
  if (reader.open) plan.model.hidden_states = reader.states;
  log_info("loading {} layers, into {} at {}", blueprint.spec.layers.size(),
           format_bytes(plan.weight_bytes), precision_name(blueprint.options.precision));
  if (plan.paged_bytes > 0) log_warning("{}", describe_paging(plan));
  return plan;
}

// Rounding harms a model the more, the fewer weights a token passes.
void warn_of_int4(const Blueprint& blueprint) {
  const std::int64_t active = ModelCost(blueprint.profile).active_parameters();
  const bool mostly_4_bits = blueprint.profile.census.largest() == WeightFormat::kQ4K;
  if (blueprint.options.precision != Precision::kInt4 || active > (mostly_4_bits ? 2e9 : 2e8))
    return;
  log_warning(
      "int4 noticeably changes the replies of a model with only {} parameters for a token. "
      "`tandem quantize` does better at the same size, and int8 far better",
      format_count(active));
}

void warn_of_latents_in_f16(const ModelProfile& profile) {
  const auto is_latent = [](const CacheSpec& cache) { return cache.heads.latent_size > 0; };
  if (profile.formats.cache != CacheType::kInt8 ||
      std::ranges::none_of(profile.caches({0, profile.layers()}), is_latent))
    return;
  log_warning("--kv-cache-type int8 leaves this model's latents (MLA) or index keys in f16");
}

}  // namespace

void log_plan(const Blueprint& blueprint, const Plan& plan) {
  const ModelSpec& spec = blueprint.spec;
  for (const std::string& warning : spec.warnings) log_warning("{}", warning);
  const FormatCensus& census = blueprint.profile.census;
  if (blueprint.options.precision == Precision::kStored)
    log_info("weights as stored in {}: {}", printable(spec.quantized->quantization.name),
             census.describe());
  warn_of_int4(blueprint);
  warn_of_latents_in_f16(blueprint.profile);
  if (const auto line = census.describe_widened()) log_warning("{}", *line);
  if (blueprint.options.max_batch_prefill_tokens > plan.scheduler.max_prefill_rows) {
    log_warning("--max-batch-prefill-tokens is taken as {}, the most that a step holds",
                plan.scheduler.max_prefill_rows);
  }
  log_info("context of {} tokens; the KV cache grows to {} tokens ({})",
           plan.limits.max_total_tokens, plan.limits.kv_cache_tokens,
           format_bytes(plan.cache_bytes));
  if (const Layout& layout = blueprint.options.layout; plan.model.cache.front().shards > 1) {
    log_info("its spans of {} tokens lie on {} ranks in turn", kSpanTokens, layout.group_size);
  } else if (layout.group_size > 1 && layout.shards_cache) {
    log_info(
        "each rank of a group holds all of it, since this model's attention cannot be sharded");
  }
  for (const CacheGroup& group : std::span(plan.model.cache).subspan(1)) {
    log_info("layers with a window of {} tokens keep {} of them", *group.window,
             group.pages * kPageTokens);
  }
  if (const StateCounts& states = plan.scheduler.cache.states; states.running > 0) {
    log_info("recurrent states grow to {} running and {} snapshots ({})", states.running,
             states.snapshots, format_bytes(plan.state_bytes));
  }
  for (std::size_t i = 0; i < spec.adapters.size(); ++i) {
    log_info("adapter {}, with a context of {} tokens", spec.adapters[i].source.name,
             plan.limits.adapter_contexts[i]);
  }
  log_info("speculation: {}", blueprint.speculation.describe());
}

Runtime::Runtime(const Blueprint& blueprint, LazyTokenizer tokenizer, const StateReader& reader,
                 std::shared_ptr<ThreadPool> threads)
    : deployment_(blueprint, std::move(threads)),
      plan_(plan_and_announce(deployment_, reader)),
      costs_(ModelCost(blueprint.profile), deployment_.measure_rates()),
      backends_(deployment_.open(plan_)),
      assembly_(deployment_.blueprint(), plan_, deployment_.cpu(), *backends_.main, costs_,
                {.trunk = deployment_.load_layers(backends_, plan_),
                 .speculator = reader.open ? reader.open(*backends_.main) : nullptr}),
      engine_(assembly_.runner(), std::move(tokenizer), plan_.limits, LocalEngine::kUsualGrace,
              deployment_.status(&plan_)) {
  deployment_.keep_weights();
  log_info("loaded a {} model of {} parameters: {} of {} weights, {} kernels, {} thread(s)",
           blueprint.spec.family, format_count(ModelCost(blueprint.profile).parameters()),
           format_bytes(plan_.weight_bytes), precision_name(blueprint.options.precision),
           deployment_.device().kernels_name(), deployment_.cpu().threads());
  log_plan(blueprint, plan_);
  const Forecast forecast = make_forecast(costs_, plan_.scheduler);
  log_info(
      "prefill budget of {} tokens a step, or {} beside a stream; expect {:.0f} tokens/s of "
      "prefill and {:.1f} of decode",
      forecast.prompts_only.tokens, forecast.beside_a_stream.tokens, forecast.prefill,
      forecast.decode);
}

}  // namespace tandem
