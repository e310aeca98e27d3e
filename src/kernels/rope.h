#pragma once

#include <optional>
#include <span>

#include "kernels/cpu.h"
#include "kernels/paged_cache.h"
#include "kernels/rope_table.h"
#include "kernels/rows.h"
#include "kernels/sequel.h"
#include "kernels/tensor.h"

namespace tandem {

// Fills each row of `angles` from tables[table_of[row]], at the row's position.
void gather_angles(Cpu& cpu, std::span<const RopeTable> tables, std::span<const int> table_of,
                   std::span<const RowPlace> places, const Tensor& angles);

struct HeadNorms {
  RmsNorm query;
  RmsNorm key;
};

// In each projected row: normalizes the heads if asked to, rotates as much of each query and key as
// there are angles for, and writes the keys and values to the cache.
class RotateAndStore final : public Sequel {
 public:
  RotateAndStore(const Cpu& cpu, const Tensor& projected, const std::optional<HeadNorms>& norms,
                 const Tensor& angles, std::span<const RowPlace> places, const PagedCache& cache)
      : kernels_(cpu.kernels()),
        projected_(projected),
        norms_(norms),
        angles_(angles),
        places_(places),
        cache_(cache) {}

  int grain() const override { return cache_.shape.head_size; }
  void run(int first_row, int end_row, int first_column, int end_column) const override;

 private:
  void rotate(int row, float* head, RmsNorm HeadNorms::* norm) const;

  const KernelTable& kernels_;
  Tensor projected_;
  std::optional<HeadNorms> norms_;
  Tensor angles_;
  std::span<const RowPlace> places_;
  PagedCache cache_;
};

}  // namespace tandem
