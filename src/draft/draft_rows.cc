#include "draft/draft_rows.h"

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

DraftRows::DraftRows(int max_rows, int cache_groups)
    : branches_(max_rows * cache_groups), lent_pages_(cache_groups) {
  roots_.reserve(max_rows);
  placements_.reserve(2 * max_rows);
  for (std::vector<PageId>& pages : lent_pages_) pages.reserve(2 * max_rows);
  lent_states_.reserve(max_rows);
}

void DraftRows::add(Sequence& sequence, DraftTree& tree, Batch& batch, const CostModel& costs,
                    PagePool& pool) {
  const int heir = heir_of(tree, 0);
  int rows = std::min(chain_length(tree, heir), pool.reach(sequence.table) - sequence.known());
  if (rows == 0) return;
  pool.grow(sequence.table, sequence.known() + rows, sequence.known() + rows);

  Step& step = batch.step;
  const int root = sequence.known() - 1;
  roots_.push_back(
      {&sequence, static_cast<int>(placements_.size()), static_cast<int>(lent_states_.size()), 0});
  step.sequences.back().pages = sequence.table.pages();
  placements_.push_back({sequence.table.pages(), sequence.table.state()});
  add_chain(tree, heir, rows, step, pool);

  for (int node = 1; node < tree.size(); ++node) {
    const int parent_row = tree[tree[node].parent].row;
    if (!tree[node].chosen || parent_row == kNoNode) continue;
    const bool branch = tree[node].row == kNoNode;
    if (branch) {
      rows = chain_length(tree, node);
      const auto pages = open_branch(placements_[roots_.back().first_placement + parent_row].pages,
                                     root + tree[node].depth, rows, step, pool);
      if (!pages) continue;
      step.sequences.push_back({sequence.id, *pages, sequence.table.adapter()});
      add_chain(tree, node, rows, step, pool);
    }
    batch.work = costs.with_extra_row(batch.work, root + tree[node].depth, branch);
  }
}

// Gives nothing if there is no room, or if the state could not follow.
std::optional<PageTables> DraftRows::open_branch(const PageTables& parent, int position, int rows,
                                                 Step& step, PagePool& pool) {
  const int first = position / kPageTokens;
  const int own = divide_up(position + rows, kPageTokens) - first;
  if (!pool.can_lend(first, first + own) || pool.states().recurrent()) return std::nullopt;
  PageTables tables;
  for (int group = 0; std::vector<PageId> & lent : lent_pages_) {
    for (int i = 0; i < own; ++i) lent.push_back(pool.lend(group, first + i));
    tables[group] = branches_.open(group, parent[group], position, std::span(lent).last(own), step);
    ++group;
  }
  return tables;
}

// Adds to the step's last sequence.
void DraftRows::add_chain(DraftTree& tree, int first, int rows, Step& step, PagePool& pool) {
  Root& root = roots_.back();
  const Sequence& sequence = *root.sequence;
  for (int node = first; rows-- > 0; node = heir_of(tree, node)) {
    // The row before may turn out to be the last that is kept, so its state is set aside.
    if (const StateId lent = pool.lend_state(); lent != kNoState) {
      step.rows.back().snapshot = placements_.back().state = lent_states_.emplace_back(lent);
      ++root.lent_states;
    }
    tree[node].row = static_cast<int>(placements_.size()) - root.first_placement;
    placements_.push_back({step.sequences.back().pages, sequence.table.state()});
    step.rows.push_back({tree[node].token, sequence.known() - 1 + tree[node].depth,
                         static_cast<int>(step.sequences.size()) - 1, true});
  }
}

Verdict DraftRows::keep(Sequence& sequence, const DraftTree& tree, int node, PagePool& pool) {
  const auto root = std::ranges::find(roots_, &sequence, &Root::sequence);
  if (root == roots_.end()) return {};
  const auto placements = std::span(placements_).subspan(root->first_placement);
  const int depth = tree[node].depth;
  pool.keep_pages(sequence.table, placements[tree[node].row].pages, sequence.computed,
                  sequence.computed + depth);
  sequence.first_read = sequence.computed += depth;
  for (; node != kNoNode; node = tree[node].parent) {
    kept_states_[tree[node].depth] = placements[tree[node].row].state;
    if (node > 0) kept_rows_[tree[node].depth - 1] = tree[node].row;
  }
  return {std::span(kept_rows_).first(depth), std::span(kept_states_).first(depth + 1),
          std::span(lent_states_).subspan(root->first_lent_state, root->lent_states)};
}

void DraftRows::end_step(PagePool& pool) {
  for (int group = 0; std::vector<PageId> & lent : lent_pages_) {
    for (const PageId id : lent) pool.take_back(group, id);
    lent.clear();
    ++group;
  }
  roots_.clear();
  placements_.clear();
  lent_states_.clear();
  branches_.clear();
}

}  // namespace tandem
