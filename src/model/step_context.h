#pragma once

#include <span>
#include <vector>

#include "base/arena.h"
#include "kernels/attention.h"
#include "kernels/cpu.h"
#include "kernels/tensor.h"
#include "model/spec.h"
#include "model/step.h"

namespace tandem {

// What all layers share during a step: each row's place and RoPE angles, and scratch memory.
class StepContext {
 public:
  StepContext(Cpu& cpu, const ModelSpec& spec, Precision precision, int max_rows);

  void begin(const Step& step);
  // Drops the rows that nobody reads from the rest of the step, and returns the others of `hidden`.
  Tensor keep_read_rows(const Tensor& hidden);

  Cpu& cpu() { return cpu_; }
  PagedAttention& attention() { return attention_; }
  std::span<const RowPlace> places() const { return places_; }
  Tensor angles() const { return angles_.slice_rows(0, rows()); }

  Operand normalized() const { return normalized_.first_rows(rows()); }
  Tensor projected() const { return projected_.slice_rows(0, rows()); }
  Operand attended() const { return attended_.first_rows(rows()); }
  Operand activated() const { return activated_.first_rows(rows()); }

 private:
  int rows() const { return static_cast<int>(places_.size()); }

  Cpu& cpu_;
  Arena arena_;
  PagedAttention attention_;
  std::vector<float> frequencies_;
  std::vector<RowPlace> places_;
  std::vector<int> read_rows_;
  Tensor angles_;
  Operand normalized_;
  Tensor projected_;
  Operand attended_;
  Operand activated_;
};

}  // namespace tandem
