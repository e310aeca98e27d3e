#pragma once

#include <span>
#include <string>

#include "base/arena.h"
#include "checkpoint/adapter.h"
#include "checkpoint/safetensors.h"
#include "kernels/cpu.h"
#include "kernels/matrix.h"
#include "kernels/rows.h"

namespace tandem {

// Takes the tensors of one module, such as "model.layers.3.mlp", and packs them.
class WeightLoader {
 public:
  WeightLoader(Safetensors& tensors, std::span<Adapter> adapters, Cpu& cpu, Arena& arena,
               Precision precision)
      : tensors_(tensors), adapters_(adapters), cpu_(cpu), arena_(arena), precision_(precision) {}

  WeightLoader module(const std::string& name) const;
  WeightLoader at(Precision precision) const;
  Precision precision() const { return precision_; }
  // `name` if the checkpoint has such a module, and otherwise `usual`.
  std::string spelled(const std::string& name, const std::string& usual) const;
  bool has(const std::string& name) const { return tensors_.contains(prefix_ + name); }

  StoredTensor tensor(const std::string& name, const Safetensors::Shape& shape) const;
  std::vector<StoredTensor> stacked(const std::string& name, int count, int rows,
                                    int columns) const;
  StoredLinear linear(const std::string& name, int outputs, int inputs, bool bias = false) const;
  int adapters() const { return static_cast<int>(adapters_.size()); }
  std::optional<StoredLowRank> low_rank(int adapter, const std::string& name, int outputs,
                                        int inputs) const;

  // Packs linears that read the same input as one matrix.
  Matrix pack(std::span<const StoredLinear> parts, int blank_outputs = 0) const;
  Matrix pack(const StoredLinear& linear, int blank_outputs = 0) const {
    return pack({&linear, 1}, blank_outputs);
  }
  GatedMatrix pack_gated(const StoredLinear& gate, const StoredLinear& up) const;
  Matrix pack_rows(const StoredTensor& tensor, std::span<const int> rows) const;
  Matrix pack_transposed(const StoredTensor& tensor) const;
  std::span<const float> vector(const std::string& name, int size) const;
  std::span<const float> transposed(const StoredTensor& tensor) const;
  RmsNorm norm(const std::string& name, int size, float epsilon, float offset = 0) const;

 private:
  Safetensors& tensors_;
  std::span<Adapter> adapters_;
  Cpu& cpu_;
  Arena& arena_;
  Precision precision_;
  std::string prefix_;
};

}  // namespace tandem
