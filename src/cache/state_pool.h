#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cache/prefix_tree.h"

namespace tandem {

// Both are 0 for a model without recurrent layers.
struct StateCounts {
  int running = 0;
  int snapshots = 0;

  int total() const { return running + snapshots; }
};

// One sequence's recurrent state. Only a StatePool changes it.
struct StateTrack {
  StateId state = kNoState;
  StateId resumed = kNoState;  // what its next rows start from
  // In pages.
  int prompt_end = 0;
  int branch = 0;          // where its prompt leaves those that the cache knows
  int reply_snapshot = 0;  // the latest that it has taken behind its prompt
};

// Deals out the ids of recurrent states. A prefix can be reused only up to a snapshot, and those
// are too large to keep for every page, so the pool guesses where a later prompt will part from
// this one. It drops the least recently used.
class StatePool {
 public:
  using Node = PrefixTree::Node;

  StatePool(const StateCounts& counts, PrefixTree& tree);

  bool can_resume_at(const Node* node) const { return !recurrent_ || node->snapshot != kNoState; }
  void open(StateTrack& track, int prompt_end, int branch);
  // The sequence goes on from the end of `node`'s page.
  void resume_at(StateTrack& track, const Node* node);
  // Where to copy the state at the end of the last of the sequence's `nodes`, if anywhere.
  StateId snapshot_for(StateTrack& track, std::span<Node* const> nodes);
  // Returns what the rows that are being scheduled start from. Take their snapshots first.
  StateId advance(StateTrack& track);
  void close(StateTrack& track);

  std::uint64_t evictions() const { return evictions_; }

 private:
  struct Snapshot {
    Node* node = nullptr;  // which it holds
    int readers = 0;       // sequences that are about to resume from it
    std::uint64_t last_use = 0;
  };

  void stop_reading(const StateTrack& track);
  void drop(StateId id);

  bool recurrent_;
  PrefixTree& tree_;
  std::vector<Snapshot> snapshots_;  // their ids come first
  std::vector<StateId> free_;        // for running sequences
  std::uint64_t uses_ = 0;
  std::uint64_t evictions_ = 0;
};

}  // namespace tandem
