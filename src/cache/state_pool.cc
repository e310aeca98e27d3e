#include "cache/state_pool.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace tandem {
namespace {

// A chat template may rewrite the few tokens that open a reply, which can straddle a page's end.
constexpr int kPagesAtPromptEnd = 2;
// From here on, each doubling: a long prompt that changes anywhere keeps half of what it shares.
constexpr int kFirstMilestone = 1024 / kPageTokens;

bool is_worth_a_snapshot(const StateTrack& track, int pages) {
  return pages > track.prompt_end - kPagesAtPromptEnd || pages == track.branch ||
         (pages >= kFirstMilestone && std::has_single_bit(static_cast<unsigned>(pages)));
}

}  // namespace

StatePool::StatePool(const StateCounts& counts, PrefixTree& tree)
    : recurrent_(counts.running > 0), tree_(tree), snapshots_(counts.snapshots) {
  for (StateId id = counts.total() - 1; id >= counts.snapshots; --id) free_.push_back(id);
}

void StatePool::open(StateTrack& track, int prompt_end, int branch) {
  if (!recurrent_) return;
  track = {.state = free_.back(), .prompt_end = prompt_end, .branch = branch};
  free_.pop_back();
}

void StatePool::resume_at(StateTrack& track, const Node* node) {
  if (!recurrent_ || node == nullptr) return;
  stop_reading(track);
  track.resumed = node->snapshot;
  ++snapshots_[track.resumed].readers;
}

StateId StatePool::snapshot_for(StateTrack& track, std::span<Node* const> nodes) {
  const int pages = static_cast<int>(nodes.size());
  Node* node = nodes.back();
  if (snapshots_.empty() || node->snapshot != kNoState || !is_worth_a_snapshot(track, pages)) {
    return kNoState;
  }
  // Of a reply, only the end is kept.
  if (pages > track.prompt_end) {
    const int earlier = std::exchange(track.reply_snapshot, pages);
    const StateId id = earlier > 0 ? nodes[earlier - 1]->snapshot : kNoState;
    if (id != kNoState && snapshots_[id].readers == 0) drop(id);
  }
  const auto oldest = std::ranges::min_element(
      snapshots_, {}, [](const Snapshot& each) { return std::pair(each.readers, each.last_use); });
  if (oldest->readers > 0) return kNoState;
  const auto id = static_cast<StateId>(oldest - snapshots_.begin());
  if (oldest->node != nullptr) {
    drop(id);
    ++evictions_;
  }
  PrefixTree::hold(node);
  *oldest = {.node = node, .last_use = ++uses_};
  return node->snapshot = id;
}

StateId StatePool::advance(StateTrack& track) {
  stop_reading(track);
  return std::exchange(track.resumed, track.state);
}

void StatePool::close(StateTrack& track) {
  stop_reading(track);
  if (track.state != kNoState) free_.push_back(track.state);
  track = {};
}

void StatePool::stop_reading(const StateTrack& track) {
  if (track.resumed == kNoState || track.resumed == track.state) return;
  --snapshots_[track.resumed].readers;
  snapshots_[track.resumed].last_use = ++uses_;
}

void StatePool::drop(StateId id) {
  Node* node = std::exchange(snapshots_[id], {}).node;
  node->snapshot = kNoState;
  tree_.release(node);
}

}  // namespace tandem
