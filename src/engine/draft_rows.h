#pragma once

#include <span>
#include <vector>

#include "engine/cost_model.h"
#include "engine/sequence.h"
#include "model/branch_tables.h"

namespace tandem {

// Lays out the chosen nodes of drafts as rows of a step, and afterwards keeps the accepted ones.
//
// The likeliest chain goes on in the sequence's own pages. Every other chain is a branch, with
// pages of its own from where it parts; if it is accepted, the sequence takes those. Drafts use
// only pages that are free or cached, and are cut short otherwise. Recurrent models take chains
// only.
class DraftRows {
 public:
  DraftRows(PagePool& pool, int max_rows);

  void begin_step();
  // The step's last row must be the root.
  void add(Sequence& sequence, Step& step, const CostModel& costs, StepWork& work);
  // Once the sequence has its new tokens. `node` is the last whose row is kept. Call it for each
  // sequence that has sampled, with a draft or not, and then end_step().
  void keep(Sequence& sequence, int node);
  void end_step();

 private:
  // One for each of the step's rows that is a root or a node.
  struct Placement {
    std::span<const PageId> pages;
    StateId state;  // after the row
  };
  struct Root {
    const Sequence* sequence;
    int first_placement;
    int first_lent_state;
    int lent_states;
  };

  std::span<const PageId> open_branch(std::span<const PageId> parent, int position, int rows,
                                      Step& step);
  void add_chain(Sequence& sequence, int first, int rows, Step& step);

  PagePool& pool_;
  std::vector<Root> roots_;
  std::vector<Placement> placements_;
  BranchTables branches_;
  std::vector<PageId> lent_pages_;
  std::vector<StateId> lent_states_;
};

}  // namespace tandem
