#include "engine/draft_rows.h"

#include <algorithm>
#include <array>

namespace tandem {
namespace {

constexpr int kNoNode = DraftTree::kNone;

// The likeliest of a node's chosen children.
int heir_of(const DraftTree& tree, int parent) {
  int heir = kNoNode;
  for (int node = parent + 1; node < tree.size(); ++node) {
    if (tree[node].parent != parent || !tree[node].chosen) continue;
    if (heir == kNoNode || tree[node].chance > tree[heir].chance) heir = node;
  }
  return heir;
}

int chain_length(const DraftTree& tree, int first) {
  int length = 0;
  for (int node = first; node != kNoNode; node = heir_of(tree, node)) ++length;
  return length;
}

}  // namespace

DraftRows::DraftRows(PagePool& pool, int max_rows) : pool_(pool), branches_(max_rows) {
  roots_.reserve(max_rows);
  placements_.reserve(2 * max_rows);
  lent_pages_.reserve(2 * max_rows);
  lent_states_.reserve(max_rows);
}

void DraftRows::begin_step() {
  roots_.clear();
  placements_.clear();
  lent_states_.clear();
  branches_.clear();
}

void DraftRows::add(Sequence& sequence, Step& step, const CostModel& costs, StepWork& work) {
  DraftTree& tree = sequence.draft;
  const int heir = heir_of(tree, 0);
  int rows = chain_length(tree, heir);
  while (rows > 0 && !pool_.grow(sequence.table, sequence.known() + rows)) --rows;
  if (rows == 0) return;

  const int root = sequence.known() - 1;
  roots_.push_back(
      {&sequence, static_cast<int>(placements_.size()), static_cast<int>(lent_states_.size()), 0});
  step.sequences.back().pages = sequence.table.pages();
  placements_.push_back({sequence.table.pages(), sequence.table.state()});
  add_chain(sequence, heir, rows, step);

  for (int node = 1; node < tree.size(); ++node) {
    const int parent_row = tree[tree[node].parent].row;
    if (!tree[node].chosen || parent_row == kNoNode) continue;
    const bool branch = tree[node].row == kNoNode;
    if (branch) {
      rows = chain_length(tree, node);
      const auto pages = open_branch(placements_[roots_.back().first_placement + parent_row].pages,
                                     root + tree[node].depth, rows, step);
      if (pages.empty()) continue;
      step.sequences.push_back({sequence.id, pages, sequence.table.adapter()});
      add_chain(sequence, node, rows, step);
    }
    work = costs.with_draft(work, root + tree[node].depth, branch);
  }
}

// Gives nothing if there is no room, or if the state could not follow.
std::span<const PageId> DraftRows::open_branch(std::span<const PageId> parent, int position,
                                               int rows, Step& step) {
  const int own = divide_up(position + rows, kPageTokens) - position / kPageTokens;
  if (own > pool_.available() || pool_.states().recurrent()) return {};
  for (int i = 0; i < own; ++i) lent_pages_.push_back(pool_.lend());
  return branches_.open(parent, position, std::span(lent_pages_).last(own), step);
}

// Adds to the step's last sequence.
void DraftRows::add_chain(Sequence& sequence, int first, int rows, Step& step) {
  DraftTree& tree = sequence.draft;
  Root& root = roots_.back();
  for (int node = first; rows-- > 0; node = heir_of(tree, node)) {
    // The row before may turn out to be the last that is kept, so its state is set aside.
    if (const StateId lent = pool_.lend_state(); lent != kNoState) {
      step.rows.back().snapshot = placements_.back().state = lent_states_.emplace_back(lent);
      ++root.lent_states;
    }
    tree[node].row = static_cast<int>(placements_.size()) - root.first_placement;
    placements_.push_back({step.sequences.back().pages, sequence.table.state()});
    step.rows.push_back({tree[node].token, sequence.known() - 1 + tree[node].depth,
                         static_cast<int>(step.sequences.size()) - 1, true});
  }
}

void DraftRows::keep(Sequence& sequence, int node) {
  const int position = sequence.computed - 1;  // the root's
  std::array<StateId, DraftTree::kMostDepth + 1> states{sequence.table.state()};
  std::span<const StateId> lent;
  if (const auto root = std::ranges::find(roots_, &sequence, &Root::sequence);
      root != roots_.end()) {
    const DraftTree& tree = sequence.draft;
    const auto placements = std::span(placements_).subspan(root->first_placement);
    sequence.computed += tree[node].depth;
    sequence.first_read = sequence.computed;
    pool_.keep_pages(sequence.table, placements[tree[node].row].pages, position + 1,
                     sequence.computed);
    for (; node != kNoNode; node = tree[node].parent)
      states[tree[node].depth] = placements[tree[node].row].state;
    lent = std::span(lent_states_).subspan(root->first_lent_state, root->lent_states);
  }
  pool_.publish(sequence.table, sequence.tokens, sequence.computed);
  pool_.keep_states(sequence.table, position, std::span(states).first(sequence.computed - position),
                    lent);
}

void DraftRows::end_step() {
  for (const PageId id : lent_pages_) pool_.take_back(id);
  lent_pages_.clear();
}

}  // namespace tandem
