#include "draft/draft_selector.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace tandem {
namespace {

// There a drafted row's time is taken from prompts, so only near certainties are worth it.
constexpr double kLeastChanceBesidePrompts = 0.75;
// Estimates are noisy, and the largest of many is too high. A row must pay for this much more time.
constexpr double kMargin = 1.15;

double time_limit(const StepRoom& room, double plain_seconds) {
  constexpr double kShareBesidePrompts = 0.25;
  return room.beside_prompts ? plain_seconds + kShareBesidePrompts * (room.limit - plain_seconds)
                             : room.limit;
}

}  // namespace

DraftSelector::DraftSelector(const DraftLimits& limits, int max_sequences) : limits_(limits) {
  if (limits.max_rows > 0) picks_.reserve(max_sequences * DraftTree::kMostNodes);
}

DraftBudget DraftSelector::budget(const CostModel& costs, const StepRoom& room) const {
  DraftBudget budget{limits_.fixed_tokens, limits_.width, limits_.width};
  const double seconds = costs.seconds(room.decoding);
  if (limits_.fixed_tokens > 0 || seconds == 0) return budget;
  // The better drafts have been doing, the more tokens a second is worth.
  const double rate = speedup() * room.decoding.rows / seconds;
  const auto with_row = [&](const StepWork& work) {
    return costs.with_extra_row(work, room.position, false);
  };
  // The first rows hide behind the reading of weights, so the price is a mean, over a few more rows
  // than steps have had.
  const int rows = static_cast<int>(rows_) + 2;
  StepWork longer = room.decoding;
  for (int row = 0; row < rows; ++row) longer = with_row(longer);
  budget.row = std::max((costs.seconds(longer) - seconds) / rows * rate,
                        room.beside_prompts ? kLeastChanceBesidePrompts : 0);
  if (limits_.max_rows == 0 || costs.seconds(with_row(room.decoding)) > time_limit(room, seconds))
    budget.row = 1;
  budget.byte = costs.byte_seconds() * rate;
  budget.operation = costs.operation_seconds() * rate;
  budget.layer = costs.layer_seconds() * rate;
  return budget;
}

// Chooses all that the trees' shapes allow, and leaves them in picks_. A parent comes before its
// children, since it is no less likely.
void DraftSelector::rank(std::span<const PlacedTree> drafts, double least_chance, int max_rows) {
  picks_.clear();
  for (int index = 0; index < std::ssize(drafts); ++index) {
    DraftTree& tree = *drafts[index].tree;
    for (int node = 1; node < tree.size(); ++node) {
      tree[node].chosen = false;
      if (tree[node].chance >= least_chance)
        picks_.push_back({tree[node].chance, index, node, false});
    }
  }
  std::ranges::sort(
      picks_, {}, [](const Pick& pick) { return std::tuple(-pick.chance, pick.draft, pick.node); });
  std::size_t count = 0;
  for (Pick pick : picks_) {
    if (std::cmp_equal(count, max_rows)) break;
    DraftTree& tree = *drafts[pick.draft].tree;
    const int parent = tree[pick.node].parent;
    int chosen = 0;
    int siblings = 0;
    for (int node = 1; node < tree.size(); ++node) {
      chosen += tree[node].chosen;
      siblings += tree[node].chosen && tree[node].parent == parent;
    }
    if (!tree[parent].chosen || siblings == limits_.width ||
        (limits_.fixed_tokens > 0 && chosen == limits_.fixed_tokens))
      continue;
    tree[pick.node].chosen = true;
    pick.branch = siblings > 0;
    picks_[count++] = pick;
  }
  picks_.resize(count);
}

void DraftSelector::learn(double tokens, double time, int rows) {
  constexpr double kLearning = 0.1;
  tokens_ += kLearning * (tokens - tokens_);
  time_ += kLearning * (time - time_);
  rows_ += kLearning * (rows - rows_);
}

void DraftSelector::choose(std::span<const PlacedTree> drafts, const CostModel& costs,
                           const StepRoom& room) {
  const int max_rows = limits_.max_rows - room.rows_under_way;
  if (limits_.fixed_tokens > 0) return rank(drafts, 0, max_rows);
  // With experts a row gets cheaper as more are awake, so the first one's price is no firm bound.
  rank(drafts, room.beside_prompts ? kLeastChanceBesidePrompts : budget(costs, room).row / 2,
       max_rows);

  const StepWork& decoding = room.decoding;
  const double plain_seconds = costs.seconds(decoding);
  const double limit = time_limit(room, plain_seconds);
  StepWork work = decoding;
  double tokens = decoding.rows;
  // A row has to raise this step's own rate, and to beat that of the steps which it delays.
  const double fixed_seconds = plain_seconds + room.drafting_seconds;
  const double usual_rate = speedup() * tokens / plain_seconds;
  double best_rate = tokens / fixed_seconds;
  double best_tokens = tokens;
  double best_extra = 0;
  std::size_t best = 0;
  for (std::size_t i = 0; i < picks_.size(); ++i) {
    const auto [tree, position] = drafts[picks_[i].draft];
    work = costs.with_extra_row(work, position + (*tree)[picks_[i].node].depth, picks_[i].branch);
    const double seconds = costs.seconds(work);
    if (seconds > limit) break;
    tokens += picks_[i].chance;
    const double extra = seconds - plain_seconds;
    if (tokens - best_tokens <= std::max(best_rate, usual_rate) * kMargin * (extra - best_extra))
      continue;
    best_rate = tokens / (fixed_seconds + kMargin * extra);
    best_tokens = tokens;
    best_extra = extra;
    best = i + 1;
  }
  if (plain_seconds > 0 && decoding.rows > 0)
    learn(best_tokens / decoding.rows, (fixed_seconds + best_extra) / plain_seconds,
          static_cast<int>(best));
  for (const Pick& pick : std::span(picks_).subspan(best)) {
    (*drafts[pick.draft].tree)[pick.node].chosen = false;
  }
}

}  // namespace tandem
