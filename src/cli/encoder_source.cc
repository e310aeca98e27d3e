#include "cli/encoder_source.h"

#include <algorithm>
#include <ctime>

#include "assembly/encoder_runtime.h"
#include "base/log.h"
#include "base/resources.h"
#include "base/units.h"
#include "service/served_encoder.h"

namespace tandem {
namespace {

class ResidentEncoder final : public ResidentModel {
 public:
  ResidentEncoder(const ModelCard& card, const EncoderBlueprint& blueprint,
                  std::shared_ptr<ThreadPool> threads)
      : runtime_(blueprint, std::move(threads)),
        served_(card.names.front(), blueprint.checkpoint, blueprint.spec, runtime_.engine()) {
    const EncoderSpec& spec = served_.spec();
    log_info("{} {}, for up to {} tokens; it runs in {} on the CPU ({}, {} thread(s))",
             printable(served_.id()),
             spec.reranks ? "reranks" : fmt::format("embeds in {} dimensions", spec.output_size()),
             spec.text.max_tokens, card.precision, runtime_.cpu().kernels_name(),
             runtime_.cpu().threads());
  }

  const ServedEncoder* encoder() const override { return &served_; }
  bool healthy() const override { return true; }

 private:
  EncoderRuntime runtime_;
  ServedEncoder served_;
};

void refuse_generator_flags(const ModelFlags& flags) {
  if (flags.has_ranks())
    fail("an embedder or a reranker runs in one process, and cannot be spread over ranks");
  if (!flags.engine.adapters.empty()) fail("an embedder or a reranker takes no adapters");
  if (flags.drafter) fail("an embedder or a reranker takes no drafter");
  const auto& [type, factor, original_length] = flags.engine.rope;
  if (type || factor || original_length) fail("the RoPE of an embedder cannot be changed");
}

std::string precision_of(const EncoderBlueprint& blueprint) {
  if (blueprint.options.precision != Precision::kStored)
    return std::string(precision_name(blueprint.options.precision));
  const std::optional<Quantization> quantization = blueprint.checkpoint.quantization();
  return quantization ? quantization->name : "int8";
}

}  // namespace

ModelSource find_encoder(const ModelToServe& model, const FoundModel& found,
                         std::shared_ptr<ThreadPool> threads) {
  refuse_generator_flags(model.flags);
  EncoderBlueprint blueprint(Checkpoint(found.folder), model.flags.engine);
  int& limit = blueprint.spec.text.max_tokens;
  limit = std::min(limit, model.limits.max_input_tokens.value_or(limit));
  for (const std::string& warning : blueprint.spec.warnings)
    log_warning("{}: {}", printable(model.id), warning);
  const std::int64_t budget = blueprint.options.memory.budget.value_or(available_memory());
  if (blueprint.memory_bytes > budget) {
    fail(
        "the model needs {}, but {} is available. Try --precision int4, or a lower "
        "--max-total-tokens",
        format_bytes(blueprint.memory_bytes), format_bytes(budget));
  }

  ModelCard card{.task = blueprint.spec.reranks ? ModelTask::kRerank : ModelTask::kEmbed,
                 .names = model.names(),
                 .contexts = {limit},
                 .commit = found.commit(),
                 .created = std::time(nullptr),
                 .family = blueprint.spec.family,
                 .precision = precision_of(blueprint),
                 .parameters = blueprint.parameters,
                 .weight_bytes = blueprint.weight_bytes,
                 .memory_bytes = blueprint.memory_bytes};
  return {card, [card, blueprint = std::move(blueprint), threads = std::move(threads)] {
            return std::make_unique<ResidentEncoder>(card, blueprint, threads);
          }};
}

std::unique_ptr<ModelRegistry> load_only_encoder(const ModelToServe& model,
                                                 const FoundModel& found) {
  if (model.flags.engine.device.kind() == DeviceName::kCuda)
    fail("an embedder or a reranker runs only on the CPU. Leave out --device cuda");
  const ModelSource source = find_encoder(model, found, nullptr);
  return std::make_unique<ModelRegistry>(source.card, source.load());
}

}  // namespace tandem
