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

std::int64_t count_weight_bytes(const DrafterSpec& spec, std::int64_t hidden, Precision precision) {
  const auto head = [&](std::int64_t inputs) {
    return MatrixCost::of(std::ssize(spec.tokens), inputs, draft_head_precision(precision)).bytes;
  };
  if (!spec.layer) {
    return MatrixCost::of(hidden, hidden, precision).bytes * spec.heads * spec.blocks +
           spec.output_matrices * head(hidden);
  }
  const LayerCost layer = layer_cost(*spec.layer, spec.layer->layers.front(), precision);
  const int size = spec.layer->hidden_size;
  return layer.caching.bytes + layer.shared.bytes + layer.experts * layer.expert.bytes +
         MatrixCost::of(size, 3 * hidden, precision).bytes + head(size);
}

}  // namespace

ModelSpec without_lost_mtp(ModelSpec model, const std::filesystem::path& folder) {
  try {
    if (model.mtp && !Safetensors(folder).contains_prefix(model.mtp->projection + "."))
      model.mtp.reset();
    return model;
  } catch (const Error&) {
    return model;
  }
}

std::optional<DrafterSpec> read_drafter_spec(const ModelSpec& model, const DraftOptions& options,
                                             Precision precision) {
  if (!options.enabled || (!options.drafter && !model.mtp)) return std::nullopt;
  DrafterSpec spec;
  try {
    spec = options.drafter ? describe_folder(model, *options.drafter) : describe_mtp(model);
  } catch (const Error& error) {
    fail("the drafter cannot be used: {}", error.what());
  }
  spec.folder = options.drafter;
  if (spec.tokens.empty()) {
    spec.tokens.resize(std::min(model.vocab_size, options.vocabulary.value_or(model.vocab_size)));
    std::iota(spec.tokens.begin(), spec.tokens.end(), 0);
  }
  // Pages that have left the model's window are gone.
  if (spec.layer) spec.layer->layers.front().window = model.window();
  spec.weight_bytes = count_weight_bytes(spec, model.hidden_size, precision);
  return spec;
}

std::string describe_speculation(const DraftOptions& options,
                                 const std::optional<DrafterSpec>& learned) {
  if (!options.enabled) return "off";
  return fmt::format("{}, with ngram{} drafts",
                     options.forced > 0 ? fmt::format("{} a step", options.forced) : "auto",
                     learned ? fmt::format(" and {}", kDrafterNames[learned->kind]) : "");
}

}  // namespace tandem
