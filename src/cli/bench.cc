#include <algorithm>
#include <latch>
#include <random>
#include <utility>

#include "api/device_json.h"
#include "assembly/open_cpu.h"
#include "backends/cuda/gpu.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/loaded_model.h"

namespace tandem {
namespace {

// The prompt of each of the concurrent streams.
constexpr int kStreamPromptTokens = 64;

struct Timing {
  double first_token = 0;  // seconds from the start, until every stream has one
  double last_token = 0;
  std::size_t tokens_between = 0;
};

// Runs greedy requests with random prompts, which never meet the prefix cache. If there are
// adapters, the requests take them in turn.
class Workload {
 public:
  explicit Workload(Engine& engine) : engine_(engine) {}

  Timing run(int streams, int prompt_tokens, int output_tokens) {
    if (prompt_tokens + output_tokens > engine_.limits().max_total_tokens) {
      fail(
          "{} + {} tokens do not fit in the context of {}. Lower --prompt-tokens or "
          "--output-tokens",
          prompt_tokens, output_tokens, engine_.limits().max_total_tokens);
    }
    const auto progress = std::make_shared<Progress>(streams);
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

 private:
  // Timed on the engine's thread, so that no other thread wakes during a run.
  struct Progress {
    explicit Progress(int streams) : open(streams) {}

    void note(const Event& event, bool first) {
      timing.last_token = steady_seconds() - start;
      timing.tokens_between += event.tokens.size();
      if (first) timing = {timing.last_token, timing.last_token};
      if (event.finish == FinishReason::kError) error = event.error;
      if (event.finish) open.count_down();
    }

    double start = steady_seconds();
    Timing timing;
    std::string error;
    std::latch open;
  };

  Request make_request(int prompt_tokens, int output_tokens) {
    Request request{.max_tokens = output_tokens, .sampling = {.temperature = 0}};
    const int adapters = static_cast<int>(engine_.limits().adapter_contexts.size());
    if (adapters > 0) request.adapter = 1 + requests_++ % adapters;
    std::uniform_int_distribution<TokenId> any_token(0, engine_.limits().vocab_size - 1);
    for (int i = 0; i < prompt_tokens; ++i) request.prompt.push_back(any_token(random_));
    return request;
  }

  Engine& engine_;
  int requests_ = 0;
  std::mt19937 random_{1};
};

template <typename Measure>
double median_of(int repeats, const Measure& measure) {
  std::vector<double> values(repeats);
  std::ranges::generate(values, measure);
  std::ranges::sort(values);
  return (values[(repeats - 1) / 2] + values[repeats / 2]) / 2;
}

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
};

// Further streams would only wait, and the figures would not be those of so many.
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

Results measure(LoadedModel& loaded, const BenchFlags& flags) {
  Workload workload(loaded.engine());
  const int output = flags.output_tokens;
  workload.run(1, flags.prompt_tokens, 1);  // touches the scratch memory
  Results results;
  results.prefill = median_of(flags.repeats, [&] {
    return flags.prompt_tokens / workload.run(1, flags.prompt_tokens, 1).first_token;
  });
  const auto decode = [&](int streams) {
    return median_of(flags.repeats, [&] {
      const Timing timing = workload.run(streams, 1, output + 1);
      return static_cast<double>(timing.tokens_between) / (timing.last_token - timing.first_token);
    });
  };
  results.decode = decode(1);
  results.batched = flags.streams == 1 ? results.decode : decode(flags.streams);
  results.concurrent = median_of(flags.repeats, [&] {
    return flags.streams * output /
           workload.run(flags.streams, kStreamPromptTokens, output).last_token;
  });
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
  results.limits = results.device.layers > 0
                       ? cuda::Gpu(blueprint.options.device.index(), *cpu).measure_limits(format)
                       : cpu->measure_limits(format);
  return results;
}

void print_table(const Results& results, const BenchFlags& flags) {
  const auto& [prefill, decode, batched, concurrent, used, limits, device, isa, threads,
               weight_bytes, precision] = results;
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
