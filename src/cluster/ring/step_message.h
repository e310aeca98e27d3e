#pragma once

// A message on the ring is a StepHeader, a Step, and its receiver's rows: first their hidden
// states, then each tap that has been taken. On its way back to rank 0 it lacks the Step.

#include "cluster/bytes.h"
#include "model/trunk.h"

namespace tandem {

struct StepHeader {
  enum Task { kLayers, kDrafter, kLeave };

  Task task = kLayers;
  int rows = 0;  // the receiver's
  bool dealt = false;
  RemoteCost cost;  // so far
};

void put_step(ByteWriter& out, const Step& step);
// Its page tables stay in the message.
void get_step(ByteReader& in, Step& step);

void put_rows(ByteWriter& out, const Tensor& x);
void get_rows(ByteReader& in, const Tensor& x);

// Calls body(columns) for each of the taps that are taken before `layer`.
void for_each_tap(const TapSpec& spec, int layer, const Tensor& taps, const auto& body) {
  const int count = static_cast<int>(spec.entering.size());
  for (int i = 0; i < count; ++i) {
    const int width = taps.columns / count;
    if (spec.entering[i] < layer) body(taps.slice_columns(i * width, width));
  }
}

}  // namespace tandem
