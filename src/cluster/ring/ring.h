#pragma once

#include "assembly/options.h"
#include "cluster/ring/network.h"

namespace tandem {

// The way of a step. Rank 0 hands each member of the first group its rows, each passes them to the
// same member of the next group, and those of the last group return them to rank 0.
struct Ring {
  Network& network;
  Layout layout;

  int stage() const { return network.rank() / layout.group_size; }
  int member() const { return network.rank() % layout.group_size; }
  bool is_last_stage() const { return stage() + 1 == layout.stages; }
  int source() const { return stage() == 0 ? 0 : network.rank() - layout.group_size; }
  int destination() const { return is_last_stage() ? 0 : network.rank() + layout.group_size; }
  int in_last_stage(int member) const { return layout.ranks() - layout.group_size + member; }
  ContextGroup group() const {
    return {layout.group_size, member(), layout.least_dealt_rows, &network};
  }
};

}  // namespace tandem
