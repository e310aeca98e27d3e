#pragma once

#include "model/tensor_share.h"
#include "ops/backend.h"

namespace tandem {

// Completes rows of which each member of a tensor-parallel group has computed some columns. Values
// cross as they are, and are never added, so no bit changes.
class ColumnExchange {
 public:
  ColumnExchange(Backend& backend, const TensorGroup& group)
      : backend_(backend),
        member_(group.share.member),
        collectives_(group.peers, group.share.members(), member_) {}

  // This member's columns, which it fills before it gathers the others.
  static Tensor own(const Tensor& x, const Split& split) { return columns_of(x, split.own); }
  Activations own(const Activations& x, const Split& split) const {
    return columns_of(x, split.own);
  }

  void gather(const Tensor& x, const Split& split);
  void gather(const Activations& x, const Split& split);

 private:
  static Tensor columns_of(const Tensor& x, Interval columns) {
    return x.slice_columns(columns.first, columns.size());
  }
  Activations columns_of(const Activations& x, Interval columns) const {
    return backend_.slice_columns(x, columns.first, columns.size());
  }
  template <typename Rows>
  void all_gather(const Rows& x, const Split& split, const auto& row_bytes, const auto& read,
                  const auto& write);

  Backend& backend_;
  int member_;
  Collectives collectives_;
};

}  // namespace tandem
