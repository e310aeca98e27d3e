#include "draft/spec.h"

#include <numeric>

#include "checkpoint/drafter_files.h"
#include "draft/drafters.h"

namespace tandem {
namespace {

DrafterSpec describe_folder(const ModelSpec& model, const std::filesystem::path& folder) {
  Config config(folder);
  Safetensors tensors = open_drafter_weights(folder);
  if (tensors.contains("0.0.linear.weight") || tensors.contains_prefix(kMedusaPrefix)) {
    return describe_medusa(model, config, tensors);
  }
  if (tensors.contains_prefix("midlayer.")) return describe_eagle3(model, config, tensors);
  if (tensors.contains("layers.0.hidden_norm.weight")) {
    fail(
        "it is an EAGLE-3 in the layout of the speculators library, which is not read. Give one in "
        "the original layout, whose tensors lie under midlayer");
  }
  if (tensors.contains("fc.weight") && tensors.contains_prefix("layers.0.")) {
    return describe_eagle(model, config, tensors);
  }
  fail("its tensors are not those of Medusa heads, EAGLE-1 or EAGLE-3");
}

LayerCost measure_draft_layer(const DraftLayerSpec& layer, Formats formats) {
  CountingBackend backend;
  Workspace space(backend, 1);
  return measure_layer(backend, space, layer.factory, layer.hidden_size, 2 * layer.hidden_size,
                       formats);
}

std::int64_t count_weight_bytes(const DrafterSpec& spec, int hidden, WeightFormat format) {
  const auto head = [&](std::int64_t inputs) {
    return MatrixCost::of(std::ssize(spec.tokens), inputs, draft_head_format(format)).bytes;
  };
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

DrafterSpec read_drafter_spec(const ModelSpec& model,
                              const std::optional<std::filesystem::path>& folder,
                              std::optional<int> vocabulary, Formats formats) {
  DrafterSpec spec;
  try {
    spec = folder ? describe_folder(model, *folder) : describe_mtp(model);
  } catch (const Error& error) {
    fail("the drafter cannot be used: {}", error.what());
  }
  spec.folder = folder;
  if (spec.tokens.empty()) {
    spec.tokens.resize(std::min(model.vocab_size, vocabulary.value_or(model.vocab_size)));
    std::iota(spec.tokens.begin(), spec.tokens.end(), 0);
  }
  if (spec.layer) spec.layer->cost = measure_draft_layer(*spec.layer, formats);
  spec.weight_bytes = count_weight_bytes(spec, model.hidden_size, formats.weights);
  return spec;
}

}  // namespace tandem
