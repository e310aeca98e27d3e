#pragma once

#include "assembly/assembly.h"
#include "cluster/ring/backoff.h"
#include "cluster/ring/worker.h"

namespace tandem {

// All layers, as rank 0 sees them. Starting a step runs the first stage, and never waits for the
// next one. Destroying it dismisses the other ranks.
class RingTrunk final : public Trunk {
 public:
  RingTrunk(const Ring& ring, Backend& backend, const ModelSpec& spec, const ModelOptions& options,
            Worker& own);
  ~RingTrunk() override;

  void start(const Step& step, const Tensor& hidden, const Tensor& entering) override;
  std::optional<Output> finish(const Step& step) override;
  void pause() override { backoff_.pause(); }

  void hand_out_draft(const Step& step, const RowDeal& deal, const Tensor& inputs);
  void hand_out_head(const Tensor& states, std::span<const LogitRow> rows);

 private:
  void compose(StepHeader::Task task, const Step& step, const RowDeal& deal, int member,
               const HostTensor& rows);
  bool collect(int place);
  Output put_in_order(const Step& step);

  const Ring& ring_;
  Backend& backend_;
  Worker& own_;
  HiddenStateRequest wanted_states_;
  int layers_;
  RowDeal deal_;
  Backoff backoff_;

  Bytes outgoing_;
  std::vector<Bytes> returned_;  // of the oldest step, by place in the last stage
  int places_back_ = 0;
  std::vector<int> owed_;  // by place: steps that have ended without its word
  RemoteCost cost_;
  std::vector<int> output_rows_;  // of each row of that step, or -1
  Tensor hidden_;
  Tensor entering_;
};

// Gives rank 0's engine a RingTrunk, and its drafter and its head their groups in the first stage.
Wiring wire_ring(const Ring& ring, Backend& backend, const ModelSpec& spec,
                 const ModelOptions& options, const TensorShare& share, Worker& own);

}  // namespace tandem
