#include "cache/state_pool.h"

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

#include "base/check.h"

namespace tandem {
namespace {

// A chat template may rewrite the few tokens that open a reply, which can straddle a page's end.
constexpr int kPagesAtPromptEnd = 2;
// From here on, each doubling: a long prompt that changes anywhere keeps half of what it shares.
constexpr int kFirstMilestone = 1024 / kPageTokens;

// Of all snapshots. Those of many long replies would otherwise push out everything else.
constexpr int kMovingShare = 4;

bool is_landmark(const StateTrack& track, int pages) {
  return (pages > track.prompt_end - kPagesAtPromptEnd && pages <= track.prompt_end) ||
         pages == track.branch ||
         (pages >= kFirstMilestone && std::has_single_bit(static_cast<unsigned>(pages)));
}

}  // namespace

StatePool::StatePool(const StateCounts& counts, PrefixTree& tree)
    : counts_(counts), tree_(tree), snapshots_(counts.total()) {
  for (StateId id = counts.total() - 1; id >= 0; --id) free_.push_back(id);
}

void StatePool::open(StateTrack& track, int prompt_end, int branch) {
  if (recurrent()) track = {.state = take(), .prompt_end = prompt_end, .branch = branch};
}

void StatePool::resume_at(StateTrack& track, const Node* node) {
  if (!recurrent() || node == nullptr) return;
  stop_reading(track);
  track.resumed = node->snapshot;
  ++snapshots_[track.resumed].readers;
}

StateId StatePool::snapshot_for(StateTrack& track, Nodes nodes) {
  if (!make_room(track, nodes)) return kNoState;
  // A state that was just dropped, which this step may still read, comes back here as a snapshot.
  add(nodes.back(), take());
  return nodes.back()->snapshot;
}

StateId StatePool::advance(StateTrack& track) {
  stop_reading(track);
  return std::exchange(track.resumed, track.state);
}

void StatePool::close(StateTrack& track) {
  stop_reading(track);
  if (track.state != kNoState) free_.push_back(track.state);
  if (track.reply_snapshot > 0) --moving_snapshots_;
  track = {};
}

std::optional<StateId> StatePool::add_snapshot(Node* node) {
  if (counts_.snapshots == 0 || !free_a_snapshot()) return std::nullopt;
  add(node, take());
  return node->snapshot;
}

// The sequence reads it until roll_back, so that no other offer can drop it.
void StatePool::offer(StateTrack& track, Nodes nodes, StateId id) {
  if (!make_room(track, nodes)) return;
  add(nodes.back(), id);
  ++snapshots_[id].readers;
}

void StatePool::roll_back(StateTrack& track, std::span<const StateId> lent, StateId kept) {
  const auto give_back = [&](StateId id) {
    if (id == kept) return;
    snapshots_[id].node != nullptr ? void(--snapshots_[id].readers) : free_.push_back(id);
  };
  std::ranges::for_each(lent, give_back);
  give_back(track.state);
  track.resumed = kept;
  track.state = snapshots_[kept].node != nullptr ? take() : kept;
}

StateId StatePool::take() {
  TANDEM_ASSERT(!free_.empty());
  const StateId id = free_.back();
  free_.pop_back();
  return id;
}

// Returns false if no snapshot is to be taken.
bool StatePool::make_room(StateTrack& track, Nodes nodes) {
  const int pages = static_cast<int>(nodes.size());
  if (counts_.snapshots == 0 || nodes.back()->snapshot != kNoState) return false;
  if (!is_landmark(track, pages) && !move_reply_snapshot(track, nodes)) return false;
  return free_a_snapshot();
}

// Unless one is free already. Returns false if all are being read.
bool StatePool::free_a_snapshot() {
  if (snapshot_count_ < counts_.snapshots) return true;
  const auto oldest = std::ranges::min_element(snapshots_, {}, [](const Snapshot& each) {
    return std::tuple(each.node == nullptr, each.readers, each.last_use);
  });
  if (oldest->readers > 0) return false;
  drop(static_cast<StateId>(oldest - snapshots_.begin()));
  ++evictions_;
  return true;
}

bool StatePool::move_reply_snapshot(StateTrack& track, Nodes nodes) {
  if (std::ssize(nodes) <= track.prompt_end) return false;
  if (track.reply_snapshot == 0) {
    if (moving_snapshots_ >= divide_up(counts_.snapshots, kMovingShare)) return false;
    ++moving_snapshots_;
  } else if (const StateId earlier = nodes[track.reply_snapshot - 1]->snapshot;
             earlier != kNoState && snapshots_[earlier].readers == 0) {
    drop(earlier);
  }
  track.reply_snapshot = static_cast<int>(nodes.size());
  return true;
}

void StatePool::add(Node* node, StateId id) {
  PrefixTree::hold(node);
  node->snapshot = id;
  snapshots_[id] = {.node = node, .last_use = ++uses_};
  ++snapshot_count_;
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
  free_.push_back(id);
  --snapshot_count_;
}

void StatePool::check_invariants(int open_tracks, PrefixTree::Holders& holders) const {
  if (!recurrent()) return;
  int snapshots = 0;
  for (StateId id = 0; id < counts_.total(); ++id) {
    const Node* node = snapshots_[id].node;
    if (node == nullptr) continue;
    TANDEM_ASSERT(node->snapshot == id && std::ranges::count(free_, id) == 0);
    ++holders[node];
    ++snapshots;
  }
  TANDEM_ASSERT(snapshots == snapshot_count_ && snapshots <= counts_.snapshots);
  TANDEM_ASSERT(std::ssize(free_) + snapshots + open_tracks == counts_.total());
}

}  // namespace tandem
