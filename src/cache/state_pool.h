#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "cache/prefix_tree.h"

namespace tandem {

// All are 0 for a model without recurrent layers.
struct StateCounts {
  int running = 0;
  int snapshots = 0;
  int lendable = 0;  // for rows that may be taken back

  int total() const { return running + snapshots + lendable; }
};

// One sequence's recurrent state. Only a StatePool changes it.
struct StateTrack {
  StateId state = kNoState;
  StateId resumed = kNoState;  // what its next rows start from
  // In pages.
  int prompt_end = 0;
  int branch = 0;          // where its prompt leaves those that the cache knows
  int reply_snapshot = 0;  // the one that moves along with its reply
};

// Deals out the ids of recurrent states. A prefix can be reused only up to a snapshot, and those
// are too large to keep for every page, so the pool guesses where a later prompt will part from
// this one. It drops the least recently used.
class StatePool {
 public:
  using Node = PrefixTree::Node;
  // A sequence's, up to the page at whose end a snapshot might be taken.
  using Nodes = std::span<Node* const>;

  StatePool(const StateCounts& counts, PrefixTree& tree);

  bool recurrent() const { return counts_.running > 0; }
  bool can_resume_at(const Node* node) const { return !recurrent() || node->snapshot != kNoState; }
  void open(StateTrack& track, int prompt_end, int branch);
  // The sequence goes on from the end of `node`'s page.
  void resume_at(StateTrack& track, const Node* node);
  // Where to copy the state, if anywhere.
  StateId snapshot_for(StateTrack& track, Nodes nodes);
  // Returns what the rows that are being scheduled start from. Take their snapshots first.
  StateId advance(StateTrack& track);
  void close(StateTrack& track);
  // For a node that has none. The caller must fill it. Nothing if there is no room.
  std::optional<StateId> add_snapshot(Node* node);

  // States for rows that may be taken back. No more may be out than StateCounts::lendable.
  StateId lend() { return take(); }
  // Makes a snapshot of a state that was lent, or of the track's own, if one is wanted there.
  void offer(StateTrack& track, Nodes nodes, StateId id);
  // The sequence goes on from `kept`, which is its own or among `lent`. It may have been offered.
  void roll_back(StateTrack& track, std::span<const StateId> lent, StateId kept);

  std::uint64_t evictions() const { return evictions_; }
  // Slow. None may be lent. Adds the nodes that snapshots hold to `holders`.
  void check_invariants(int open_tracks, PrefixTree::Holders& holders) const;

 private:
  struct Snapshot {
    Node* node = nullptr;  // which it holds; null if the state is no snapshot
    int readers = 0;       // sequences that are about to resume from it
    std::uint64_t last_use = 0;
  };

  StateId take();
  bool make_room(StateTrack& track, Nodes nodes);
  bool free_a_snapshot();
  bool move_reply_snapshot(StateTrack& track, Nodes nodes);
  void add(Node* node, StateId id);
  void stop_reading(const StateTrack& track);
  void drop(StateId id);

  StateCounts counts_;
  PrefixTree& tree_;
  std::vector<Snapshot> snapshots_;  // by id
  int snapshot_count_ = 0;
  int moving_snapshots_ = 0;
  std::vector<StateId> free_;  // a stack, so that memory already touched is used again first
  std::uint64_t uses_ = 0;
  std::uint64_t evictions_ = 0;
};

}  // namespace tandem
