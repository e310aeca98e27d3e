#include "draft/speculation.h"

#include "draft/tree_speculator.h"

namespace tandem {
namespace {

constexpr int kMostDraftRows = 96;
constexpr int kMostFixedRows = 512;
constexpr int kMostDraftStates = 48;

std::unique_ptr<Drafter> load_drafter(const DraftTarget& target, const DrafterSpec& spec) {
  try {
    if (spec.model) return load_model_drafter(target, spec);
    if (spec.block) return load_block_drafter(target, spec);
    return spec.layer ? load_layer_drafter(target, spec) : load_medusa(target, spec);
  } catch (const Error& error) {
    fail("the {} drafter cannot be used: {}{}", kDrafterNames[spec.kind], error.what(),
         spec.folder ? "" : ", or serve without it: --speculate off");
  }
}

}  // namespace

Speculation::Speculation(const DraftSubject& model, DraftOptions options)
    : options_(std::move(options)), formats_(model.formats) {
  if (options_.enabled && (options_.drafter || model.spec.mtp))
    learned_ = read_drafter_spec(model, options_);
}

SpeculationNeeds Speculation::needs() const {
  if (!options_.enabled) return {};
  SpeculationNeeds needs{
      options_.max_rows.value_or(options_.fixed_tokens > 0 ? kMostFixedRows : kMostDraftRows),
      options_.max_rows.value_or(kMostDraftStates)};
  if (!learned_) return needs;
  needs.hidden_states = learned_->hidden_states;
  needs.weights_name = fmt::format("the {} drafter", kDrafterNames[learned_->kind]);
  needs.weight_bytes = learned_->weight_bytes;
  if (learned_->model) needs.page_bytes = learned_->model->page_bytes;
  if (const auto& layer = learned_->layer) {
    needs.lookahead = learned_->is_autoregressive_layer() ? 1 : 0;
    needs.page_bytes =
        KvStore::page_bytes(layer->cost.caches, formats_.cache, group_by_window({})).front();
  }
  return needs;
}

std::string Speculation::describe() const {
  if (!options_.enabled) return "off";
  return fmt::format(
      "{}, with ngram{} drafts",
      options_.fixed_tokens > 0 ? fmt::format("{} a step", options_.fixed_tokens) : "auto",
      learned_ ? fmt::format(" and {}", kDrafterNames[learned_->kind]) : "");
}

std::unique_ptr<Speculator> Speculation::load(const DraftTarget& target,
                                              const SchedulerOptions& scheduler) const {
  if (!options_.enabled) return std::make_unique<Speculator>();
  std::vector<std::unique_ptr<Drafter>> drafters;
  drafters.push_back(make_grammar_drafter());
  drafters.push_back(make_prediction_drafter());
  if (options_.ngram) drafters.push_back(make_ngram_drafter(target.host));
  // A draft of a fixed length follows from its request alone.
  if (options_.ngram && options_.fixed_tokens == 0 && target.prefix_cache)
    drafters.push_back(make_history_drafter());
  if (learned_) drafters.push_back(load_drafter(target, *learned_));
  return std::make_unique<TreeSpeculator>(std::move(drafters), scheduler, options_.fixed_tokens,
                                          options_.width);
}

}  // namespace tandem
