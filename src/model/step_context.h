#pragma once

#include <span>
#include <vector>

#include "kernels/delta_rule.h"
#include "kernels/low_rank.h"
#include "model/row_exchange.h"
#include "model/spec.h"
#include "model/step.h"
#include "model/workspace.h"

namespace tandem {

// What all layers need to know of a step's rows: their places, RoPE angles, adapters and states.
// In a group, its rows are those that are dealt to this member.
class StepContext {
 public:
  StepContext(Workspace& space, const ModelSpec& spec, RowDeal deal);
  StepContext(const StepContext&) = delete;
  StepContext& operator=(const StepContext&) = delete;

  void begin(const Step& step);
  // Drops the rows that nobody reads from the rest of the step, which changes no state any more.
  void drop_unread_rows();
  // Closes up a tensor that has a row for each of its rows.
  Tensor read_rows_of(const Tensor& x) const { return keep_rows(cpu_, x, read_rows_); }

  Cpu& cpu() const { return cpu_; }
  int rows() const { return static_cast<int>(places_.size()); }
  std::span<const RowPlace> places() const { return places_; }
  Tensor angles(int rope) const { return ropes_[rope].angles.first_rows(rows()); }
  // Over all of the step's rows, like exchange().gather().
  StateChanges state_changes() const { return {state_runs_, snapshots_}; }
  const RowDeal& deal() const { return deal_; }
  RowExchange& exchange() { return exchange_; }
  // Once a layer has cached its rows: adds those of the other members, and makes the forks.
  void complete(const PagedCache& cache);
  // The rows whose adapter has parts in `by_adapter`. Valid until the next call.
  std::span<const AdaptedRows> adapted_rows(std::span<const std::vector<LowRank>> by_adapter);

 private:
  struct Rope {
    std::vector<RopeTable> by_adapter;  // the base model's first
    Tensor angles;
  };

  Cpu& cpu_;
  RowDeal deal_;
  RowExchange exchange_;
  std::vector<Rope> ropes_;
  std::vector<RowPlace> all_places_;
  std::vector<RowPlace> places_;
  std::vector<int> adapters_;
  std::vector<int> read_rows_;
  std::span<const Step::Fork> forks_;
  std::vector<StateRun> state_runs_;
  std::vector<StateId> snapshots_;
  std::vector<AdaptedRows> adapted_;
};

}  // namespace tandem
