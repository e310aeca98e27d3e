#pragma once

#include <optional>
#include <span>

#include "backends/cpu/cpu.h"
#include "backends/cpu/epilogue.h"
#include "backends/cpu/host_cache.h"
#include "backends/cpu/rows.h"
#include "ops/rope_table.h"
#include "ops/tensor.h"

namespace tandem {

// Fills each row of `angles` from tables[table_of[row]], at the row's position.
void gather_angles(Cpu& cpu, std::span<const RopeTable> tables, std::span<const int> table_of,
                   std::span<const RowPlace> places, const HostTensor& angles);

void rotate_heads(Cpu& cpu, const HostTensor& x, int head_size, const HostTensor& angles,
                  bool interleaved);

// Does what RotateAndCache describes.
class RotateAndStore final : public CpuEpilogue {
 public:
  RotateAndStore(const Cpu& cpu, const HostTensor& projected, const std::optional<HeadNorms>& norms,
                 const HostTensor& angles, std::span<const RowPlace> places, const HostCache& cache)
      : kernels_(cpu.kernels()),
        projected_(projected),
        norms_(norms),
        angles_(angles),
        places_(places),
        cache_(cache) {}

  int grain() const override { return cache_.shape.head_size; }
  void run(int first_row, int end_row, int first_column, int end_column) const override;

 private:
  void store_value(int row, int index, float* head) const;
  void normalize(float* head, RmsNorm HeadNorms::* norm) const;
  void rotate(int row, float* head, RmsNorm HeadNorms::* norm) const;

  const KernelTable& kernels_;
  HostTensor projected_;
  std::optional<HeadNorms> norms_;
  HostTensor angles_;
  std::span<const RowPlace> places_;
  HostCache cache_;
};

}  // namespace tandem
