#pragma once

#include "kernels/cpu.h"
#include "kernels/matrix.h"
#include "kernels/tensor.h"

namespace tandem {

// out = x W^T + bias
void linear(Cpu& cpu, const Operand& x, const Matrix& matrix, const Tensor& out);
// out += x W^T + bias
void add_linear(Cpu& cpu, const Operand& x, const Matrix& matrix, const Tensor& out);
// out = silu(gate(x)) * up(x), ready for the next matrix.
void gated_linear(Cpu& cpu, const Operand& x, const GatedMatrix& matrix, const Operand& out);

}  // namespace tandem
