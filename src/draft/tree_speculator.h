#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "draft/draft_rows.h"
#include "draft/draft_selector.h"
#include "engine/scheduler.h"

namespace tandem {

// Speculative decoding with a tree of drafted tokens for each sequence. Its drafters add to the
// trees after a step, and the next one verifies as much of them as pays.
class TreeSpeculator final : public Speculator {
 public:
  // `fixed_tokens` and `width` are as in DraftBudget.
  TreeSpeculator(std::vector<std::unique_ptr<Drafter>> drafters, const SchedulerOptions& options,
                 int fixed_tokens, int width);

  bool active() const override { return true; }
  void list_caches(CacheBytes& caches) const override {
    for (const auto& drafter : drafters_) drafter->list_caches(caches);
  }
  void open(const Sequence& sequence, const Request& request) override;
  void close(const Sequence& sequence) override;
  void plan(std::span<Sequence* const> decoding, const CostModel& costs,
            const StepRoom& room) override;
  void add_rows(Batch& batch, Sequence& sequence, const CostModel& costs, PagePool& pool) override;
  std::optional<int> follow(const Sequence& sequence, TokenId token) override;
  Verdict keep(const Batch& batch, Sequence& sequence, int sampled, PagePool& pool) override;
  void end_step(const Batch& batch, PagePool& pool) override { rows_[batch.slot].end_step(pool); }
  void propose(std::span<const KeptRows> kept, const Tensor& hidden_states, const CostModel& costs,
               const StepRoom& room) override;

  // Of a sequence that is open.
  DraftTree& tree_of(const Sequence& sequence) { return drafts_.at(&sequence).tree(); }

 private:
  std::vector<std::unique_ptr<Drafter>> drafters_;
  bool calibrated_;  // else a draft follows from its sequence alone
  DraftSelector selector_;
  std::vector<DraftRows> rows_;  // by slot
  Calibration greedy_{4, 1000};
  Calibration sampled_{4, 1000};
  std::unordered_map<const Sequence*, Draft> drafts_;
  std::vector<PlacedTree> candidates_;
  std::vector<Progress> progress_;
};

}  // namespace tandem
