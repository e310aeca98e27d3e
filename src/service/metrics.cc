#include "service/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <array>
#include <cmath>
#include <map>
#include <mutex>

namespace tandem {
namespace {

using prometheus::Counter;
using prometheus::Gauge;
using prometheus::Histogram;
using prometheus::Labels;
using Buckets = Histogram::BucketBoundaries;

Buckets geometric(double first, double factor, int count) {
  Buckets buckets(count);
  for (int i = 0; i < count; ++i) buckets[i] = first * std::pow(factor, i);
  return buckets;
}

Buckets duration_buckets() { return geometric(0.00015, 1.5, 35); }  // TGI's
Buckets size_buckets() { return geometric(1, 2, 21); }
Buckets error_buckets() {
  return {0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.08, 0.1, 0.125, 0.15, 0.2, 0.3, 0.5, 1};
}

// Series of one name and different labels join one family.
class Catalog {
 public:
  explicit Catalog(prometheus::Registry& registry, std::string model = {})
      : registry_(registry), model_(std::move(model)) {}

  Counter& counter(const char* name, const char* help, const Labels& labels = {}) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry_).Add(
        with_model(labels));
  }
  Gauge& gauge(const char* name, const char* help, const Labels& labels = {}) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry_).Add(
        with_model(labels));
  }
  Histogram& histogram(const char* name, const char* help, const Buckets& buckets,
                       const Labels& labels = {}) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry_).Add(
        with_model(labels), buckets);
  }
  Histogram& duration(const char* name, const char* help, const Labels& labels = {}) {
    return histogram(name, help, duration_buckets(), labels);
  }
  Histogram& size(const char* name, const char* help) {
    return histogram(name, help, size_buckets());
  }

 private:
  Labels with_model(Labels labels) const {
    if (!model_.empty()) labels["model"] = model_;
    return labels;
  }

  prometheus::Registry& registry_;
  std::string model_;
};

struct RequestSeries {
  Catalog& add;
  Counter& count = add.counter("tgi_request_count", "Requests to generate");
  Histogram& total = add.duration("tgi_request_duration", "Seconds from arrival to the end");
  Histogram& validation =
      add.duration("tgi_request_validation_duration", "Seconds to check and tokenize");
  Histogram& queue = add.duration("tgi_request_queue_duration", "Seconds before its first step");
  Histogram& inference =
      add.duration("tgi_request_inference_duration", "Seconds from its first step to the end");
  Histogram& per_token = add.duration("tgi_request_mean_time_per_token_duration",
                                      "Seconds of inference for each token");
  Histogram& input_length = add.size("tgi_request_input_length", "Prompt tokens");
  Histogram& generated = add.size("tgi_request_generated_tokens", "Output tokens");
  Histogram& max_new_tokens = add.size("tgi_request_max_new_tokens", "Output tokens allowed");
  Histogram& skipped = add.histogram("tgi_request_skipped_tokens",
                                     "Tokens beyond the first that a step gave a request",
                                     {0, 1, 2, 3, 4, 6, 8, 12, 16});
  Histogram& first_token =
      add.duration("tandem_time_to_first_token_seconds", "From arrival to the first token");
  Histogram& token_gap = add.duration("tandem_inter_token_seconds", "Between a choice's tokens");
  Counter& prompt_tokens = add.counter("tandem_prompt_tokens_total", "Prompt tokens taken");
  Counter& cached_tokens = add.counter("tandem_prefix_cache_hit_tokens_total",
                                       "Prompt tokens that came from the prefix cache");
  Counter& output_tokens = add.counter("tandem_generated_tokens_total", "Output tokens");
  std::array<Counter*, std::size(kOutcomeNames)> outcomes = add_outcomes();

  std::array<Counter*, std::size(kOutcomeNames)> add_outcomes() {
    std::array<Counter*, std::size(kOutcomeNames)> counters{
        &add.counter("tgi_request_success", "Requests that were answered")};
    for (std::size_t i = 1; i < counters.size(); ++i) {
      counters[i] = &add.counter("tgi_request_failure", "Requests that were not, by cause",
                                 {{"err", std::string(kOutcomeNames[i])}});
    }
    return counters;
  }
};

// For steps with prompt rows, or for those without.
struct MethodSeries {
  Catalog& add;
  Labels method;
  Counter& count = add.counter("tgi_batch_inference_count", "Steps", method);
  Counter& success = add.counter("tgi_batch_inference_success", "Steps that ran", method);
  Counter& failure = add.counter("tgi_batch_inference_failure", "Steps that failed", method);
  Histogram& total = add.duration("tgi_batch_inference_duration", "Seconds of a step", method);
  Histogram& schedule = add.duration("tgi_batch_concat_duration", "Seconds to fill a step", method);
  Histogram& forward =
      add.duration("tgi_batch_forward_duration", "Seconds in the layers and the head", method);
  Histogram& sampling =
      add.duration("tgi_batch_decode_duration", "Seconds in the samplers", method);
  Histogram& removal =
      add.duration("tgi_batch_filter_duration", "Seconds to remove ended requests", method);
  Histogram& error = add.histogram(
      "tandem_step_prediction_error",
      "The error in a step's predicted time, as a share of its real time", error_buckets(), method);

  void add_step(const StepReport& step) {
    count.Increment();
    success.Increment();
    total.Observe(step.seconds());
    schedule.Observe(step.schedule_seconds);
    forward.Observe(step.forward_seconds);
    sampling.Observe(step.sampling_seconds);
    removal.Observe(step.removal_seconds);
    const double predictable = step.seconds() - step.drafting_seconds;
    if (predictable > 0) error.Observe(std::abs(step.expected_seconds / predictable - 1));
  }
};

struct EngineSeries {
  Catalog add;
  MethodSeries prefill{add, {{"method", "prefill"}}};
  MethodSeries decode{add, {{"method", "decode"}}};
  Counter& mixed = add.counter("tgi_batch_concat", "Steps in which prompts joined streams",
                               {{"reason", "chunking"}});
  Histogram& started = add.size("tgi_batch_next_size", "Sequences that a step started");
  Gauge& waiting = add.gauge("tgi_queue_size", "Sequences that are waiting");
  Gauge& running = add.gauge("tgi_batch_current_size", "Sequences that are running");
  Gauge& tgi_in_use = add.gauge("tgi_batch_current_max_tokens", "KV tokens that they hold");
  Gauge& tgi_capacity = add.gauge("tgi_batch_max_total_tokens", "KV tokens in the pool");
  Gauge& in_use = add.gauge("tandem_kv_cache_used_tokens", "KV tokens that sequences hold");
  Gauge& cached = add.gauge("tandem_kv_cache_reusable_tokens", "KV tokens kept only as prefixes");
  Gauge& capacity = add.gauge("tandem_kv_cache_capacity_tokens", "KV tokens in the pool");
  Counter& preemptions =
      add.counter("tandem_preemptions_total", "Sequences that gave up their pages to older ones");
  Counter& sent =
      add.counter("tandem_rank_sent_bytes_total", "Bytes that ranks have sent each other");
  Counter& restarts =
      add.counter("tandem_rank_restarts_total", "Jobs that replaced one which failed");
  Histogram& prefill_rows = add.size("tandem_step_prefill_tokens", "Prompt tokens in a step");
  Histogram& drafting = add.duration("tandem_step_drafting_seconds", "Seconds in the drafters");
  ByDrafter<Counter*> drafted =
      by_drafter("tandem_draft_tokens_total", "Drafted tokens that were verified");
  ByDrafter<Counter*> accepted =
      by_drafter("tandem_draft_accepted_total", "Drafted tokens that were right");

  // A model that is loaded again counts its preemptions from 0.
  void add_step(const StepReport& step, double earlier_preemptions) {
    MethodSeries& method = step.prefill_rows > 0 ? prefill : decode;
    if (step.failed) {
      method.count.Increment();
      method.failure.Increment();
      return;
    }
    if (step.prefill_rows + step.decode_rows > 0) {
      method.add_step(step);
      drafting.Observe(step.drafting_seconds);
    }
    for (int kind = 0; kind < kDrafterKinds; ++kind) {
      drafted[kind]->Increment(step.drafts[kind].drafted);
      accepted[kind]->Increment(step.drafts[kind].accepted);
    }
    if (step.prefill_rows > 0) prefill_rows.Observe(step.prefill_rows);
    if (step.prefill_rows > 0 && step.decode_rows > 0) mixed.Increment();
    if (step.started_sequences > 0) started.Observe(step.started_sequences);
    sent.Increment(static_cast<double>(step.sent_bytes));
    capacity.Set(static_cast<double>(step.kv_tokens));
    tgi_capacity.Set(static_cast<double>(step.kv_tokens));
    waiting.Set(step.waiting);
    running.Set(step.running);
    in_use.Set(static_cast<double>(step.kv_tokens_in_use));
    tgi_in_use.Set(static_cast<double>(step.kv_tokens_in_use));
    cached.Set(static_cast<double>(step.kv_tokens_cached));
    preemptions.Increment(earlier_preemptions + static_cast<double>(step.preemptions) -
                          preemptions.Value());
  }

  ByDrafter<Counter*> by_drafter(const char* name, const char* help) {
    ByDrafter<Counter*> counters{};
    for (int kind = 0; kind < kDrafterKinds; ++kind) {
      counters[kind] = &add.counter(name, help, {{"drafter", std::string(kDrafterNames[kind])}});
    }
    return counters;
  }
};

}  // namespace

struct Metrics::Series {
  prometheus::Registry registry;
  Catalog catalog{registry};
  RequestSeries requests{catalog};
  std::mutex mutex;
  std::map<std::string, std::unique_ptr<EngineSeries>> engines;

  EngineSeries& engine(const std::string& model) {
    const std::scoped_lock lock(mutex);
    std::unique_ptr<EngineSeries>& found = engines[model];
    if (!found) found = std::make_unique<EngineSeries>(Catalog(registry, model));
    return *found;
  }
};

Metrics::Metrics() : series_(std::make_unique<Series>()) {}

Metrics::~Metrics() = default;

void Metrics::add_arrival() { series_->requests.count.Increment(); }

void Metrics::add_first_token(double seconds) { series_->requests.first_token.Observe(seconds); }

void Metrics::add_later_tokens(int tokens, double seconds) {
  series_->requests.skipped.Observe(tokens - 1);
  for (int i = 0; i < tokens; ++i) series_->requests.token_gap.Observe(seconds / tokens);
}

void Metrics::add_ending(const RequestSummary& request) {
  RequestSeries& series = series_->requests;
  series.outcomes[static_cast<int>(request.outcome)]->Increment();
  series.prompt_tokens.Increment(static_cast<double>(request.tokens.prompt));
  series.cached_tokens.Increment(static_cast<double>(request.tokens.cached));
  series.output_tokens.Increment(static_cast<double>(request.tokens.completion));
  if (request.outcome != Outcome::kSuccess) return;
  series.total.Observe(request.total_seconds);
  series.validation.Observe(request.validation_seconds);
  series.queue.Observe(request.queue_seconds);
  series.inference.Observe(request.inference_seconds());
  series.per_token.Observe(request.seconds_per_token());
  series.input_length.Observe(static_cast<double>(request.tokens.prompt));
  series.generated.Observe(static_cast<double>(request.tokens.completion));
  series.max_new_tokens.Observe(request.max_new_tokens);
}

StepObserver Metrics::watch_engine(const std::string& model, int kv_cache_tokens) {
  EngineSeries& series = series_->engine(model);
  series.capacity.Set(kv_cache_tokens);
  series.tgi_capacity.Set(kv_cache_tokens);
  return [&series, earlier = series.preemptions.Value()](const StepReport& step) {
    series.add_step(step, earlier);
  };
}

void Metrics::set_restarts(const std::string& model, int count) {
  Counter& restarts = series_->engine(model).restarts;
  restarts.Increment(count - restarts.Value());
}

void Metrics::set_loaded(const std::string& model, bool loaded) {
  Catalog(series_->registry, model)
      .gauge("tandem_model_loaded", "1 while the model is in memory")
      .Set(loaded ? 1 : 0);
}

void Metrics::set_device(const std::string& model, const DeviceStatus& device) {
  Catalog add(series_->registry, model);
  add.gauge("tandem_device_info", "What the model runs on",
            {{"device", device.id}, {"name", device.name}})
      .Set(1);
  if (device.counters == nullptr) return;
  add.gauge("tandem_gpu_layers", "Layers that run on the GPU").Set(device.layers);
  add.gauge("tandem_gpu_memory_bytes", "That the model and its cache take")
      .Set(static_cast<double>(device.memory_bytes));
  const auto set = [](Counter& counter, std::uint64_t value) {
    counter.Increment(static_cast<double>(value) - counter.Value());
  };
  const auto batches = [&](const char* kind) -> Counter& {
    return add.counter("tandem_gpu_batches_total", "Batches of kernels that were sent to the GPU",
                       {{"as", kind}});
  };
  set(batches("graph"), device.counters->graph_replays);
  set(batches("launches"), device.counters->plain_batches);
  set(add.counter("tandem_gpu_fetched_bytes_total", "Bytes that came back from the GPU"),
      device.counters->fetched_bytes);
}

std::string Metrics::text() const {
  return prometheus::TextSerializer().Serialize(series_->registry.Collect());
}

}  // namespace tandem
