#pragma once

// The drafters. Each learned one is described from its folder, and later loaded.

#include <functional>
#include <memory>

#include "base/error.h"
#include "checkpoint/checkpoint.h"
#include "draft/drafter.h"
#include "draft/spec.h"
#include "model/row_deal.h"
#include "ops/host.h"

namespace tandem {

// Sends the other members of a group a drafter's step, and the inputs of their rows.
using HandOut = std::function<void(const Step&, const RowDeal&, const Tensor& inputs)>;

// The model that a drafter is loaded for.
struct DraftTarget {
  Host& host;
  Backend& backend;
  const Checkpoint& checkpoint;
  const ModelSpec& spec;
  const ModelOptions& options;
  ContextGroup group;
  HandOut hand_out;
  bool prefix_cache = false;  // whether one request may gain from another
};

std::unique_ptr<Drafter> make_ngram_drafter(Host& host);
std::unique_ptr<Drafter> make_grammar_drafter();
std::unique_ptr<Drafter> make_history_drafter();
std::unique_ptr<Drafter> make_prediction_drafter();

DrafterSpec describe_draft_model(const DraftSubject& model, const Checkpoint& checkpoint,
                                 Formats formats);
std::unique_ptr<Drafter> load_model_drafter(const DraftTarget& target, const DrafterSpec& spec);

DrafterSpec describe_mtp(const ModelSpec& model);
DrafterSpec describe_attached_mtp(const ModelSpec& model, Config& config,
                                  const TensorSource& tensors);

DrafterSpec describe_medusa(const ModelSpec& model, Config& config, const TensorSource& tensors);
std::unique_ptr<Drafter> load_medusa(const DraftTarget& target, const DrafterSpec& spec);

DrafterSpec describe_eagle(const ModelSpec& model, Config& config, const TensorSource& tensors);

bool is_eagle3(const TensorSource& tensors);
DrafterSpec describe_eagle3(const ModelSpec& model, Config& config, TensorSource& tensors);

// MTP, or either EAGLE.
std::unique_ptr<Drafter> load_layer_drafter(const DraftTarget& target, const DrafterSpec& spec);

bool is_dflash(const TensorSource& tensors);
DrafterSpec describe_dflash(const ModelSpec& model, Config& config, TensorSource& tensors);
std::unique_ptr<Drafter> load_block_drafter(const DraftTarget& target, const DrafterSpec& spec);

// For layers whose cache has the page ids of the model's first group, and some spare ones. Pages
// that have left that group's window are gone, so those layers look no further back either. It
// is never sharded.
inline ModelOptions beside_first_group(const ModelOptions& model, int spare_pages) {
  const CacheGroup& first = model.cache.front();
  return {.formats = model.formats, .cache = {{first.pages + spare_pages, first.window}}};
}

inline void require_fit(std::string_view what, std::int64_t drafters, std::int64_t models) {
  if (drafters == models) return;
  fail(
      "it was made for a {} of {}, but the model's is {}. Give one that was trained for this model",
      what, drafters, models);
}

}  // namespace tandem
