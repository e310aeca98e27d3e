#pragma once

// A message on the ring is a StepHeader, a Step, and its receiver's rows: first their hidden
// states, then each earlier one that was asked for. On its way back to rank 0 it lacks the Step.
// For the head, the LogitRows take the place of the Step.

#include "cluster/bytes.h"
#include "model/trunk.h"
#include "ops/backend.h"

namespace tandem {

struct StepHeader {
  enum Task { kLayers, kDrafter, kHead, kLeave };

  Task task = kLayers;
  int rows = 0;  // the receiver's
  bool dealt = false;
  RemoteCost cost;  // so far
};

void put_step(ByteWriter& out, const Step& step);
// Its page tables stay in the message.
void get_step(ByteReader& in, Step& step);

void put_rows(ByteWriter& out, Backend& backend, const Tensor& x);
void get_rows(ByteReader& in, Backend& backend, const Tensor& x);

// Calls body(columns) for each of the wanted states that enters a layer before `layer`.
void for_each_entering(const HiddenStateRequest& wanted, int layer, const Tensor& entering,
                       const auto& body) {
  const int count = static_cast<int>(wanted.entering.size());
  for (int i = 0; i < count; ++i) {
    const int width = entering.columns / count;
    if (wanted.entering[i] < layer) body(entering.slice_columns(i * width, width));
  }
}

}  // namespace tandem
