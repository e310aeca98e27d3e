#pragma once

#include "assembly/options.h"
#include "cluster/ring/network.h"
#include "model/stage.h"

namespace tandem {

// The way of a step. Rank 0 hands each rank of the first stage its rows, each passes them to the
// rank in the same place of the next stage, and those of the last stage return them to rank 0.
class Ring {
 public:
  Ring(Network& network, Layout layout)
      : network_(network),
        layout_(std::move(layout)),
        context_peers_(network, network.rank() - member() * layout_.tensor_size,
                       layout_.tensor_size),
        tensor_peers_(network, network.rank() - share(), 1) {}

  Network& network() const { return network_; }
  const Layout& layout() const { return layout_; }
  int stage() const { return layout_.stage_of(network_.rank()); }
  int member() const { return layout_.member_of(network_.rank()); }
  int share() const { return layout_.share_of(network_.rank()); }
  bool is_last_stage() const { return stage() + 1 == layout_.stages; }
  int source() const { return stage() == 0 ? 0 : network_.rank() - layout_.stage_ranks(); }
  int destination() const { return is_last_stage() ? 0 : network_.rank() + layout_.stage_ranks(); }
  int in_last_stage(int place) const { return layout_.ranks() - layout_.stage_ranks() + place; }
  // Whether the rows of that place in the last stage go back. The others have only copies.
  bool returns_rows(int place, bool dealt) const {
    return layout_.share_of(place) == 0 && (dealt || layout_.member_of(place) == 0);
  }

  ContextGroup context_group() const {
    return {layout_.group_size, member(), layout_.least_dealt_rows, &context_peers_,
            layout_.most_partial_bytes};
  }
  StageGroups groups(const TensorShare& own) const {
    return {context_group(), {own, &tensor_peers_}};
  }

 private:
  class Group final : public Peers {
   public:
    Group(Network& network, int first, int stride)
        : network_(network), first_(first), stride_(stride) {}
    void exchange(std::span<const Transfer> by_member) override {
      network_.exchange(first_, stride_, by_member);
    }

   private:
    Network& network_;
    int first_;
    int stride_;
  };

  Network& network_;
  Layout layout_;
  mutable Group context_peers_;
  mutable Group tensor_peers_;
};

}  // namespace tandem
