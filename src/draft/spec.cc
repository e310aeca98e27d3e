#include "draft/spec.h"

#include <numeric>

#include "checkpoint/drafter_files.h"
#include "draft/drafters.h"

namespace tandem {
namespace {

constexpr int kNewestFormat = 1;

DrafterSpec describe_whole_model(const DraftSubject& subject, const DraftOptions& options) {
  const Checkpoint checkpoint(*options.drafter);
  Formats formats = subject.formats;
  // Rounding a quantized file again would only make it larger or worse.
  if (is_quantized(formats.weights) && checkpoint.quantization())
    formats.weights = WeightFormat::kAsStored;
  const auto asked_cache =
      formats.cache == CacheType::kInt8 ? std::optional(formats.cache) : std::nullopt;
  return describe_draft_model(
      subject, checkpoint,
      options.precision ? Formats::of(*options.precision, asked_cache) : formats);
}

DrafterSpec describe_folder(const DraftSubject& subject, const DraftOptions& options) {
  const ModelSpec& model = subject.spec;
  const std::filesystem::path& folder = *options.drafter;
  if (std::filesystem::is_regular_file(folder)) return describe_whole_model(subject, options);
  Config config(folder);
  if (config.integer("tandem_format") > kNewestFormat)
    config.refuse("tandem_format", "a later Tandem has trained it. Upgrade this one");
  Safetensors tensors = open_drafter_weights(folder);
  if (tensors.contains("0.0.linear.weight") || tensors.contains_prefix(kMedusaPrefix)) {
    return describe_medusa(model, config, tensors);
  }
  if (is_eagle3(tensors)) return describe_eagle3(model, config, tensors);
  if (is_dflash(tensors)) return describe_dflash(model, config, tensors);
  if (tensors.contains_prefix("mtp_layers.0."))
    return describe_attached_mtp(model, config, tensors);
  if (tensors.contains("fc.weight") && tensors.contains_prefix("layers.0.")) {
    return describe_eagle(model, config, tensors);
  }
  if (tensors.contains_prefix("model.")) return describe_whole_model(subject, options);
  fail("its tensors are not those of a model, Medusa heads, an EAGLE, an MTP layer or DFlash");
}

LayerCost measure_draft_layer(const DrafterSpec& spec, Formats formats) {
  const DraftLayerSpec& layer = *spec.layer;
  CountingBackend backend;
  Workspace space(backend, 1);
  return measure_layer(
      backend, space, {nullptr, {}, backend, formats.weights}, layer.factory, layer.hidden_size,
      (spec.block ? 1 : 2) * layer.hidden_size + layer.extra_columns, formats.cache);
}

std::int64_t count_weight_bytes(const DrafterSpec& spec, int hidden, WeightFormat format) {
  const auto head = [&](std::int64_t inputs) {
    return MatrixCost::of(std::ssize(spec.tokens), inputs, draft_head_format(format)).bytes;
  };
  if (const auto& model = spec.model) {
    return model->fixed_bytes +
           MatrixCost::of(std::ssize(spec.tokens), model->spec.hidden_size, model->formats.weights)
               .bytes;
  }
  if (!spec.layer) {
    return MatrixCost::of(hidden, hidden, format).bytes * spec.heads * spec.blocks +
           spec.output_matrices * head(hidden);
  }
  const int size = spec.layer->hidden_size;
  const std::int64_t fused_states = std::ssize(spec.hidden_states.entering);
  return spec.layer->cost.weight_bytes + MatrixCost::of(size, fused_states * hidden, format).bytes +
         head(size);
}

}  // namespace

DrafterSpec read_drafter_spec(const DraftSubject& subject, const DraftOptions& options) {
  const auto& [checkpoint, model, formats] = subject;
  DrafterSpec spec;
  try {
    spec = options.drafter ? describe_folder(subject, options) : describe_mtp(model);
  } catch (const Error& error) {
    fail("the drafter cannot be used: {}", error.what());
  }
  if (options.precision && !spec.model) {
    fail("--drafter-precision is for a whole model. The {} drafter takes --precision",
         kDrafterNames[spec.kind]);
  }
  spec.folder = options.drafter;
  if (spec.tokens.empty()) {
    const int shared =
        std::min(model.vocab_size, spec.model ? spec.model->spec.vocab_size : model.vocab_size);
    spec.tokens.resize(std::min(shared, options.vocabulary.value_or(shared)));
    std::iota(spec.tokens.begin(), spec.tokens.end(), 0);
  }
  if (spec.layer) spec.layer->cost = measure_draft_layer(spec, formats);
  spec.weight_bytes = count_weight_bytes(spec, model.hidden_size, formats.weights);
  return spec;
}

}  // namespace tandem
