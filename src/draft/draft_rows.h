#pragma once

#include <array>
#include <span>
#include <vector>

#include "draft/branch_tables.h"
#include "draft/tree.h"
#include "engine/speculator.h"

namespace tandem {

// Lays out the chosen nodes of drafts as rows of one step, and afterwards keeps the accepted ones.
//
// The likeliest chain goes on in the sequence's own pages. Every other chain is a branch, with
// pages of its own from where it parts; if it is accepted, the sequence takes those. Drafts use
// only pages that are free or cached, and are cut short otherwise. Recurrent models take chains
// only.
class DraftRows {
 public:
  DraftRows(int max_rows, int cache_groups);

  // The step's last row must be the root.
  void add(Sequence& sequence, DraftTree& tree, Batch& batch, const CostModel& costs,
           PagePool& pool);
  // `node` is the last whose row is kept.
  Verdict keep(Sequence& sequence, const DraftTree& tree, int node, PagePool& pool);
  void end_step(PagePool& pool);

 private:
  // One for each of the step's rows that is a root or a node.
  struct Placement {
    PageTables pages;
    StateId state;  // after the row
  };
  struct Root {
    const Sequence* sequence;
    int first_placement;
    int first_lent_state;
    int lent_states;
  };

  std::optional<PageTables> open_branch(const PageTables& parent, int position, int rows,
                                        Step& step, PagePool& pool);
  void add_chain(DraftTree& tree, int first, int rows, Step& step, PagePool& pool);

  std::vector<Root> roots_;
  std::vector<Placement> placements_;
  BranchTables branches_;
  std::vector<std::vector<PageId>> lent_pages_;  // by cache group
  std::vector<StateId> lent_states_;
  std::array<int, DraftTree::kMostDepth> kept_rows_{};
  std::array<StateId, DraftTree::kMostDepth + 1> kept_states_{};
};

}  // namespace tandem
