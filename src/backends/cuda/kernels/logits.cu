// Kernels that save the host from reading rows of logits. A block takes a row.

#include <cfloat>

#include "backends/cuda/kernels/exact_math.h"

namespace tandem::cuda {
namespace {

// For a whole block, each of whose threads gets the result.
DEVICE Largest join_block(Largest largest) {
  Largest* by_warp = shared_array<Largest>();
  largest.join_warp();
  __syncthreads();
  if (lane_index() == 0) by_warp[warp_index()] = largest;
  __syncthreads();
  largest = lane_index() < block_warps() ? by_warp[lane_index()] : Largest{};
  largest.join_warp();
  return largest;
}

// What is not finite counts as the largest value of all.
DEVICE Largest scan_row(const float* x, int count) {
  Largest largest;
  UNROLL_BY_8 for (int i = thread_index(); i < count; i += block_threads()) {
    const float value = fabsf(x[i]) <= FLT_MAX ? x[i] : kInfinity;
    if (value > largest.value) largest = {value, i};
  }
  return join_block(largest);
}

__global__ void __launch_bounds__(BestTokenJob::kThreads) best_token(const BestTokenJob job) {
  take_turn();
  const int row = block_index().x;
  const Largest best = scan_row(job.logits[row], job.columns);
  const bool broken = scan_row(job.hidden[row], job.hidden_size).value == kInfinity;
  if (thread_index() != 0) return;
  if (broken) job.logits[row][0] = __uint_as_float(0x7fc00000);
  job.best[row] = broken || best.value == kInfinity ? LogitRow::kBroken : best.index;
}

__global__ void __launch_bounds__(TopTokensJob::kThreads) top_tokens(const TopTokensJob job) {
  constexpr int kStaged = TopTokensJob::kStagedValues;
  take_turn();
  float* x = job.logits[block_index().x];
  float* staged = shared_array<float>(kReductionBytes);
  const float top = scan_row(x, job.columns).value;
  float sum = 0;
  for (int first = 0; first < job.columns; first += kStaged) {
    const int count = min(kStaged, job.columns - first);
    __syncthreads();
    UNROLL_BY_8 for (int i = thread_index(); i < count; i += TopTokensJob::kThreads) {
      staged[i] = exact_exp(x[first + i] - top);
    }
    __syncthreads();
    // The specification allows only 16 chains.
    if (warp_index() == 0) sum = add_values(sum, staged, count);
    for (int i = thread_index(); i < count; i += TopTokensJob::kThreads) x[first + i] = staged[i];
  }
  sum = total_of_lanes(sum);

  for (int rank = 0; rank < job.count; ++rank) {
    __syncthreads();
    const Largest best = scan_row(x, job.columns);
    if (thread_index() != 0) continue;
    job.out[block_index().x * job.count + rank] = {best.index,
                                                   best.value > 0 ? best.value / sum : 0};
    x[best.index] = -1;
  }
}

}  // namespace

void add_logit_kernels(Catalog& catalog) {
  add_kernel<best_token>(catalog);
  add_kernel<top_tokens>(catalog);
}

}  // namespace tandem::cuda
