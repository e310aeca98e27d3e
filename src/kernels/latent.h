#pragma once

// The parts of multi-head latent attention that lie between its matrix products.

#include <span>

#include "kernels/cpu.h"
#include "kernels/paged_cache.h"
#include "kernels/rows.h"
#include "kernels/tensor.h"

namespace tandem {

struct LatentShape {
  int rank = 0;
  int plain_size = 0;  // the part of a query or key that RoPE leaves alone
  int rope_size = 0;
  int value_size = 0;
  bool interleaved = true;  // RoPE pairs adjacent dimensions, not those half the size apart
};

// Each row of `latents` is a latent, then the key that all heads share. Normalizes the one, rotates
// the other, and caches both.
void store_latents(Cpu& cpu, const LatentShape& shape, const Tensor& latents, const RmsNorm& norm,
                   const Tensor& angles, std::span<const RowPlace> places, const PagedCache& cache);

// Each head of `queries` is a plain part, which becomes an Operand::part of `plain`, then one that
// is rotated and goes to the end of that head in `absorbed`.
void split_queries(Cpu& cpu, const LatentShape& shape, const Tensor& queries, const Tensor& angles,
                   const Operand& plain, const Tensor& absorbed);

}  // namespace tandem
