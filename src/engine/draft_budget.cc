#include "engine/draft_budget.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace tandem {
namespace {

constexpr double kLeastChanceBesidePrompts = 0.75;
// Estimates are noisy, and the largest of many is too high. A row must pay for this much more time.
constexpr double kMargin = 1.15;

double time_limit(const DraftRoom& room, double plain_seconds) {
  constexpr double kShareBesidePrompts = 0.25;
  return room.beside_prompts ? plain_seconds + kShareBesidePrompts * (room.limit - plain_seconds)
                             : room.limit;
}

}  // namespace

DraftBudget::DraftBudget(const DraftLimits& limits, int max_sequences) : limits_(limits) {
  if (limits.max_rows > 0) picks_.reserve(max_sequences * DraftTree::kMostNodes);
}

Appetite DraftBudget::appetite(const CostModel& costs, const DraftRoom& room) const {
  Appetite appetite{limits_.forced, limits_.width};
  const double seconds = costs.seconds(room.decoding);
  if (limits_.forced > 0 || seconds == 0) return appetite;
  const double rate = room.decoding.rows / seconds;
  const double with_one = costs.seconds(costs.with_draft(room.decoding, room.position, false));
  appetite.row =
      std::max((with_one - seconds) * rate, room.beside_prompts ? kLeastChanceBesidePrompts : 0);
  if (limits_.max_rows == 0 || with_one > time_limit(room, seconds)) appetite.row = 1;
  appetite.byte = costs.byte_seconds() * rate;
  appetite.operation = costs.operation_seconds() * rate;
  return appetite;
}

// Chooses all that the trees' shapes allow, and leaves them in picks_. A parent comes before its
// children, since it is no less likely.
void DraftBudget::rank(std::span<Sequence* const> sequences, double least_chance, int max_rows) {
  picks_.clear();
  for (int index = 0; index < std::ssize(sequences); ++index) {
    DraftTree& tree = sequences[index]->draft;
    for (int node = 1; node < tree.size(); ++node) {
      tree[node].chosen = false;
      if (tree[node].chance >= least_chance)
        picks_.push_back({tree[node].chance, index, node, false});
    }
  }
  std::ranges::sort(picks_, {}, [](const Pick& pick) {
    return std::tuple(-pick.chance, pick.sequence, pick.node);
  });
  std::size_t count = 0;
  for (Pick pick : picks_) {
    if (std::cmp_equal(count, max_rows)) break;
    DraftTree& tree = sequences[pick.sequence]->draft;
    const int parent = tree[pick.node].parent;
    int chosen = 0;
    int siblings = 0;
    for (int node = 1; node < tree.size(); ++node) {
      chosen += tree[node].chosen;
      siblings += tree[node].chosen && tree[node].parent == parent;
    }
    if (!tree[parent].chosen || siblings == limits_.width ||
        (limits_.forced > 0 && chosen == limits_.forced))
      continue;
    tree[pick.node].chosen = true;
    pick.branch = siblings > 0;
    picks_[count++] = pick;
  }
  picks_.resize(count);
}

void DraftBudget::choose(std::span<Sequence* const> sequences, const CostModel& costs,
                         const DraftRoom& room) {
  const int max_rows = limits_.max_rows - room.rows_under_way;
  if (limits_.forced > 0) return rank(sequences, 0, max_rows);
  // With experts a row gets cheaper as more are awake, so the first one's price is no firm bound.
  rank(sequences, room.beside_prompts ? kLeastChanceBesidePrompts : appetite(costs, room).row / 2,
       max_rows);

  const StepWork& decoding = room.decoding;
  const double plain_seconds = costs.seconds(decoding);
  const double limit = time_limit(room, plain_seconds);
  StepWork work = decoding;
  double tokens = decoding.rows;
  double best_rate = tokens / plain_seconds;
  std::size_t best = 0;
  for (std::size_t i = 0; i < picks_.size(); ++i) {
    const Sequence& sequence = *sequences[picks_[i].sequence];
    work = costs.with_draft(work, sequence.computed + sequence.draft[picks_[i].node].depth,
                            picks_[i].branch);
    const double seconds = costs.seconds(work);
    if (seconds > limit) break;
    tokens += picks_[i].chance;
    const double rate = tokens / (plain_seconds + kMargin * (seconds - plain_seconds));
    if (rate <= best_rate) continue;
    best_rate = rate;
    best = i + 1;
  }
  for (const Pick& pick : std::span(picks_).subspan(best)) {
    sequences[pick.sequence]->draft[pick.node].chosen = false;
  }
}

}  // namespace tandem
