#pragma once

#include "ops/matrix.h"

namespace tandem {

// Sees each matrix that a Cpu's back ends pack, and the rows that it is then multiplied by. It is
// called between loops over the threads, and may run its own.
class ProductWatcher {
 public:
  virtual ~ProductWatcher() = default;

  virtual void on_packed(const StoredMatrix& stored, const Matrix& matrix) = 0;
  virtual void on_product(const Activations& x, const Matrix& matrix) = 0;
};

}  // namespace tandem
