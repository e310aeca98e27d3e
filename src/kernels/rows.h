#pragma once

// Kernels that work on each row by itself.

#include <span>

#include "base/stored_tensor.h"
#include "base/token.h"
#include "kernels/cpu.h"
#include "kernels/tensor.h"

namespace tandem {

// Without weights, it leaves a row as it is.
struct RmsNorm {
  std::span<const float> weights;
  float epsilon = 0;
};

// out[i] = table[tokens[i]]
void embed(Cpu& cpu, const StoredTensor& table, std::span<const TokenId> tokens, const Tensor& out);
// out = rms_norm(x), ready for a matrix.
void normalize(Cpu& cpu, const Tensor& x, const RmsNorm& norm, const Operand& out);
void normalize(Cpu& cpu, const Tensor& x, const RmsNorm& norm, const Tensor& out);
// x += silu(gates), which it overwrites.
void add_silu(Cpu& cpu, const Tensor& x, const Tensor& gates);
// out[i] = x[rows[i]]
void gather_rows(Cpu& cpu, const Tensor& x, std::span<const int> rows, const Tensor& out);
// out = x, ready for a matrix.
void encode(Cpu& cpu, const Tensor& x, const Operand& out);
// Moves the rows at `kept`, which ascend, to the top of `x`, and returns them.
Tensor keep_rows(Cpu& cpu, const Tensor& x, std::span<const int> kept);

// Single rows, for use inside another kernel's task.
void normalize_in_place(const KernelTable& kernels, std::span<float> x, const RmsNorm& norm);
void encode_row(const KernelTable& kernels, std::span<const float> x, const Operand& out, int row);

}  // namespace tandem
