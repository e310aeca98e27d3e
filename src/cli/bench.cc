#include <utility>

#include "api/device_json.h"
#include "assembly/open_cpu.h"
#include "backends/cuda/gpu.h"
#include "cli/bench_scaling.h"
#include "cli/bench_workload.h"
#include "cli/commands.h"
#include "cli/loaded_model.h"

namespace tandem {
namespace {

// Speeds are in tokens a second.
struct Results {
  double prefill = 0;
  double decode = 0;
  double batched = 0;  // of streams that decode together
  double concurrent = 0;
  MachineLimits used;
  MachineLimits limits;  // of one process here
  DeviceStatus device;
  std::string isa;
  int threads = 0;
  std::int64_t weight_bytes = 0;
  Precision precision{};
  CacheType cache_type{};
};

Results measure(LoadedModel& loaded, const BenchFlags& flags) {
  Workload workload(loaded.engine(), flags);
  Results results;
  results.prefill = workload.prefill_rate();
  results.decode = workload.decode(1).rate;
  results.batched = flags.streams == 1 ? results.decode : workload.decode(flags.streams).rate;
  results.concurrent = workload.concurrent_rate();
  const Blueprint blueprint(loaded.checkpoint(), loaded.found().engine);
  const ModelCost cost(blueprint.profile);
  results.weight_bytes = cost.weight_bytes() + blueprint.speculation.needs().weight_bytes;
  results.used = {results.decode * (cost.trunk(1).bytes + cost.readout(1).bytes),
                  results.prefill * cost.trunk(1).operations};
  results.device = loaded.engine().device();
  const std::unique_ptr<Cpu> cpu = open_cpu(blueprint.options);
  results.isa = cpu->kernels_name();
  results.threads = cpu->threads();
  const WeightFormat format = blueprint.profile.shapes.formats.weights;
  results.precision = blueprint.options.precision;
  results.cache_type = blueprint.profile.formats.cache;
  results.limits = results.device.layers > 0
                       ? cuda::Gpu(blueprint.options.device.index(), *cpu).measure_limits(format)
                       : cpu->measure_limits(format);
  return results;
}

void print_table(const Results& results, const BenchFlags& flags) {
  const auto& [prefill, decode, batched, concurrent, used, limits, device, isa, threads,
               weight_bytes, precision, cache_type] = results;
  if (device.layers > 0) fmt::print("{} layers on {}, {}\n", device.layers, device.id, device.name);
  fmt::print("{:<36}{:>9.1f} tokens/s  {:>7.1f} G op/s, {:.0f}% of the peak of {:.1f}\n",
             fmt::format("prefill, {} tokens", flags.prompt_tokens), prefill,
             used.operations_per_second / 1e9,
             100 * used.operations_per_second / limits.operations_per_second,
             limits.operations_per_second / 1e9);
  fmt::print("{:<36}{:>9.1f} tokens/s  {:>7.1f} GB/s, {:.0f}% of memory's {:.1f}\n",
             fmt::format("decode, {} tokens", flags.output_tokens), decode,
             used.bytes_per_second / 1e9, 100 * used.bytes_per_second / limits.bytes_per_second,
             limits.bytes_per_second / 1e9);
  fmt::print("{:<36}{:>9.1f} tokens/s  {:>7.2f} times one stream's step\n",
             fmt::format("decode, {} streams", flags.streams), batched,
             flags.streams * decode / batched);
  fmt::print("{:<36}{:>9.1f} tokens/s\n",
             fmt::format("{} streams, {} tokens in and {} out", flags.streams, kStreamPromptTokens,
                         flags.output_tokens),
             concurrent);
}

void print_results_as_json(const Results& results, const BenchFlags& flags,
                           const ModelFlags& model) {
  JsonWriter json;
  json.begin_object().key("model").string(model.model);
  json.key("precision").string(precision_name(results.precision));
  json.key("kv_cache_type").string(cache_type_name(results.cache_type));
  json.key("isa").string(results.isa).key("threads").integer(results.threads);
  write_device(json, results.device);
  json.key("ranks").integer(model.engine.layout.ranks());
  json.key("weight_bytes").integer(results.weight_bytes);
  json.key("prompt_tokens").integer(flags.prompt_tokens);
  json.key("output_tokens").integer(flags.output_tokens).key("streams").integer(flags.streams);
  const std::pair<std::string_view, double> rates[] = {
      {"prefill_tokens_per_second", results.prefill},
      {"decode_tokens_per_second", results.decode},
      {"batched_decode_tokens_per_second", results.batched},
      {"concurrent_tokens_per_second", results.concurrent},
      {"prefill_operations_per_second", results.used.operations_per_second},
      {"peak_operations_per_second", results.limits.operations_per_second},
      {"decode_bytes_per_second", results.used.bytes_per_second},
      {"memory_bytes_per_second", results.limits.bytes_per_second}};
  for (const auto& [name, rate] : rates) json.key(name).number(static_cast<float>(rate));
  fmt::print("{}\n", json.end_object().text());
}

}  // namespace

void run_bench(ModelFlags model, BenchFlags flags) {
  if (!model.engine.max_batch_size && flags.streams > SchedulerOptions().max_sequences) {
    model.engine.max_batch_size = flags.streams;
  }
  if (flags.thread_counts.size() > 1) return run_scaling_bench(model, flags);
  LoadedModel loaded(model);
  flags.streams = streams_that_fit(flags, loaded.engine().limits());
  const Results results = measure(loaded, flags);
  if (flags.json) {
    print_results_as_json(results, flags, model);
  } else {
    print_table(results, flags);
  }
}

}  // namespace tandem
