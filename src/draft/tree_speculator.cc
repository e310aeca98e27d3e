#include "draft/tree_speculator.h"

#include <algorithm>

namespace tandem {

TreeSpeculator::TreeSpeculator(std::vector<std::unique_ptr<Drafter>> drafters,
                               const SchedulerOptions& options, int fixed_tokens, int width)
    : drafters_(std::move(drafters)),
      calibrated_(fixed_tokens == 0),
      // A recurrent state cannot follow two branches.
      selector_(
          {options.max_extra_rows, fixed_tokens, options.cache.states.running > 0 ? 1 : width},
          options.max_sequences) {
  for (int slot = 0; slot < options.most_steps(); ++slot) {
    rows_.emplace_back(options.max_extra_rows, static_cast<int>(options.cache.groups.size()));
  }
  candidates_.reserve(options.max_sequences);
  progress_.reserve(options.max_sequences);
}

void TreeSpeculator::open(const Sequence& sequence, const Request& request) {
  Calibration* shared = request.sampling.greedy() ? &greedy_ : &sampled_;
  Draft& draft =
      drafts_.try_emplace(&sequence, calibrated_ ? shared : nullptr, SamplerPreview(request))
          .first->second;
  for (const auto& drafter : drafters_) draft.memories[drafter->kind()] = drafter->open(request);
}

void TreeSpeculator::close(const Sequence& sequence) {
  const auto closed = drafts_.extract(&sequence);
  for (const auto& drafter : drafters_)
    drafter->close(sequence.tokens, closed.mapped().memories[drafter->kind()].get());
}

void TreeSpeculator::plan(std::span<Sequence* const> decoding, const CostModel& costs,
                          const StepRoom& room) {
  candidates_.clear();
  for (const Sequence* sequence : decoding) {
    candidates_.push_back({&tree_of(*sequence), sequence->computed});
  }
  selector_.choose(candidates_, costs, room);
}

void TreeSpeculator::add_rows(Batch& batch, Sequence& sequence, const CostModel& costs,
                              PagePool& pool) {
  rows_[batch.slot].add(sequence, tree_of(sequence), batch, costs, pool);
}

std::optional<int> TreeSpeculator::follow(const Sequence& sequence, TokenId token) {
  return tree_of(sequence).follow(token);
}

Verdict TreeSpeculator::keep(const Batch& batch, Sequence& sequence, int sampled, PagePool& pool) {
  Draft& draft = drafts_.at(&sequence);
  const auto followed = std::span(sequence.tokens).last(sampled);
  const int root = sequence.computed - 1;
  const auto root_page = [&] { return sequence.table.pages().front()[root / kPageTokens]; };
  const PageId before = root_page();
  Verdict verdict = rows_[batch.slot].keep(sequence, draft.tree(), draft.tree().reached(), pool);
  if (root_page() != before && root % kPageTokens != 0)
    draft.moved = {before, root_page(), root % kPageTokens};
  verdict.counts = draft.tree().count(followed);
  draft.learn(followed);
  return verdict;
}

void TreeSpeculator::propose(std::span<const KeptRows> kept, const Tensor& hidden_states,
                             const CostModel& costs, const StepRoom& room) {
  progress_.clear();
  DraftBudget budget = selector_.budget(costs, room);
  for (const auto& [sequence, position, rows, sampled, goes_on, jump_forward] : kept) {
    Draft& draft = drafts_.at(sequence);
    // A drafted row is of use only if a token can follow it.
    if (sampled) draft.tree().reset(sequence->max_length - sequence->known() - 1);
    progress_.push_back({sequence->tokens, sequence->table.pages().front(), position, rows, &draft,
                         goes_on, jump_forward, std::exchange(draft.moved, std::nullopt)});
    if (goes_on && !draft.sampler().greedy()) budget.guesses = SamplerPreview::kMostGuesses;
  }
  for (const auto& drafter : drafters_) drafter->advance(progress_, hidden_states, budget);
}

}  // namespace tandem
