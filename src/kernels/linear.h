#pragma once

#include <span>

#include "kernels/cpu.h"
#include "kernels/low_rank.h"
#include "kernels/matrix.h"
#include "kernels/sequel.h"
#include "kernels/tensor.h"

namespace tandem {

// out = x W^T + bias
void linear(Cpu& cpu, const Operand& x, const Matrix& matrix, const Tensor& out,
            const Updates& updates = {}, const Sequel* sequel = nullptr);
// out += x W^T + bias
void add_linear(Cpu& cpu, const Operand& x, const Matrix& matrix, const Tensor& out,
                const Updates& updates = {});
// out = silu(gate(x)) * up(x), ready for the next matrix.
void gated_linear(Cpu& cpu, const Operand& x, const GatedMatrix& matrix, const Operand& out,
                  const Updates& updates = {});

struct Product {
  Operand x;
  const Matrix* matrix;
  Tensor out;
};

struct GatedProduct {
  Operand x;
  const GatedMatrix* matrix;
  Operand out;
};

// Several products with matrices of one shape, in one loop over the threads.
void linear_each(Cpu& cpu, std::span<const Product> products);
void gated_linear_each(Cpu& cpu, std::span<const GatedProduct> products);

}  // namespace tandem
