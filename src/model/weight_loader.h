#pragma once

#include <string>

#include "base/arena.h"
#include "checkpoint/safetensors.h"
#include "kernels/cpu.h"
#include "kernels/matrix.h"
#include "kernels/rows.h"

namespace tandem {

// Takes the tensors of one module, such as "model.layers.3.mlp", and packs them.
class WeightLoader {
 public:
  WeightLoader(Safetensors& tensors, Cpu& cpu, Arena& arena, Precision precision)
      : tensors_(tensors), cpu_(cpu), arena_(arena), precision_(precision) {}

  WeightLoader module(const std::string& name) const;

  StoredLinear linear(const std::string& name, int outputs, int inputs, bool bias) const;
  // Packs linears that read the same input as one matrix.
  Matrix pack(std::initializer_list<StoredLinear> parts) const;
  GatedMatrix pack_gated(const StoredLinear& gate, const StoredLinear& up) const;
  RmsNorm norm(const std::string& name, int size, float epsilon) const;

 private:
  Safetensors& tensors_;
  Cpu& cpu_;
  Arena& arena_;
  Precision precision_;
  std::string prefix_;
};

}  // namespace tandem
