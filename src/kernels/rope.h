#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/cpu.h"
#include "kernels/paged_cache.h"
#include "kernels/rows.h"
#include "kernels/tensor.h"

namespace tandem {

struct Llama3Scaling {
  double factor = 1;
  double low_frequency_factor = 1;
  double high_frequency_factor = 4;
  double original_length = 0;
};

struct RopeSpec {
  double theta = 10000;
  std::optional<Llama3Scaling> llama3;
};

// The angle per position of each of a head's pairs.
std::vector<float> rope_frequencies(const RopeSpec& spec, int head_size);

// Fills each row of `angles` with its position's cosines, then its sines.
void gather_angles(Cpu& cpu, std::span<const float> frequencies, std::span<const RowPlace> places,
                   const Tensor& angles);

struct HeadNorms {
  RmsNorm query;
  RmsNorm key;
};

// In each projected row: normalizes the heads if asked to, rotates queries and keys, and writes the
// keys and values to the cache, rounded to its type.
void rotate_and_store(Cpu& cpu, const Tensor& projected, const std::optional<HeadNorms>& norms,
                      const Tensor& angles, std::span<const RowPlace> places,
                      const PagedCache& cache);

}  // namespace tandem
