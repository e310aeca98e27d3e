#pragma once

#include <optional>
#include <span>

#include "kernels/cpu.h"
#include "kernels/paged_cache.h"
#include "kernels/rope_table.h"
#include "kernels/rows.h"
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
void rotate_and_store(Cpu& cpu, const Tensor& projected, const std::optional<HeadNorms>& norms,
                      const Tensor& angles, std::span<const RowPlace> places,
                      const PagedCache& cache);

}  // namespace tandem
