#include "assembly/encoder_runtime.h"

#include <algorithm>

#include "ops/counting_backend.h"

namespace tandem {
namespace {

// Enough to pay for reading the weights, while a core's share of the activations stays in cache.
constexpr int kEncoderRowsPerThread = 128;
constexpr int kMostUsualEncoderRows = 4096;
// A decoder's cache holds every layer of a whole text, so a longer one must be asked for.
constexpr int kUsualCausalTokens = 8192;

}  // namespace

EncoderBlueprint::EncoderBlueprint(const Checkpoint& source, EngineOptions chosen)
    : checkpoint(source), options(std::move(chosen)), spec(read_encoder_spec(source)) {
  int& limit = spec.text.max_tokens;
  limit =
      std::min(limit, options.max_total_tokens.value_or(spec.causal ? kUsualCausalTokens : limit));
  step_rows = options.max_batch_prefill_tokens.value_or(
      std::min(kMostUsualEncoderRows, kEncoderRowsPerThread * thread_count(options)));

  CountingBackend counter;
  const Encoder encoder(counter, spec, Formats::of(options.precision), step_rows);
  const auto [matrices, vector_parameters] = counter.take_loaded();
  parameters = matrices.weights + vector_parameters + spec.table_values;
  weight_bytes =
      matrices.bytes + std::int64_t{sizeof(float)} * (vector_parameters + spec.table_values);
  memory_bytes =
      weight_bytes + counter.working_bytes() + counter.spare_bytes() + encoder.cache_bytes();
}

EncoderRuntime::EncoderRuntime(const EncoderBlueprint& blueprint,
                               std::shared_ptr<ThreadPool> threads)
    : cpu_(open_cpu(blueprint.options, std::move(threads))),
      backend_(cpu_->open()),
      encoder_(*backend_, blueprint.spec, Formats::of(blueprint.options.precision),
               blueprint.step_rows),
      engine_(encoder_, cpu_->pool()) {}

}  // namespace tandem
