// The small operations from which families make their gates and mixes, and LayerNorm.

#include "backends/cuda/kernels/nonlinearities.h"

namespace tandem::cuda {
namespace {

DEVICE int own_column() { return block_index().y * kRowThreads + thread_index(); }
DEVICE int own_head() { return block_index().y * block_warps() + warp_index(); }

__global__ void __launch_bounds__(kWarp) layer_norm(const LayerNormJob job) {
  take_turn();
  const float* x = job.x[block_index().x];
  const auto count = static_cast<float>(job.columns);
  const float mean = total_of_lanes(add_values(0, x, job.columns)) / count;
  const float squares = continue_lane(0, x, job.columns, [&](float old, float value) {
    return fmaf(value - mean, value - mean, old);
  });
  const float factor = inverse_rms(squares, job.columns, job.norm.epsilon);
  __syncwarp();
  for (int i = lane_index(); i < job.columns; i += kWarp) {
    job.out[block_index().x][i] = fmaf((x[i] - mean) * factor, job.norm.weights[i], job.bias[i]);
  }
}

__global__ void __launch_bounds__(kRowThreads) activate(const ActivateJob job) {
  take_turn();
  if (own_column() >= job.columns) return;
  const Activation& activation = job.activation;
  float& x = job.x[block_index().x][own_column()];
  const float y =
      apply(activation.function, activation.before != 1 ? scaled(x, activation.before) : x);
  x = activation.after != 1 ? scaled(y, activation.after) : y;
}

__global__ void __launch_bounds__(kWarp) softmax(const SoftmaxJob job) {
  take_turn();
  float* x = job.x[block_index().x];
  Largest largest;
  for (int i = lane_index(); i < job.columns; i += kWarp) largest.consider(x[i], i);
  largest.join_warp();
  const float sum = total_of_lanes(continue_lane(0, x, job.columns, [&](float old, float value) {
    return old + exact_exp(value - largest.value);
  }));
  __syncwarp();
  for (int i = lane_index(); i < job.columns; i += kWarp)
    x[i] = exact_exp(x[i] - largest.value) / sum;
}

// In these two, a warp takes a head.

__global__ void __launch_bounds__(kRowThreads) normalize_heads(const NormalizeHeadsJob job) {
  take_turn();
  if (own_head() >= job.heads) return;
  const int size = job.head_size;
  float* x = job.x[block_index().x] + own_head() * size;
  const float squares = total_of_lanes(add_squares(0, x, size));
  float factor = 1 / sqrtf(squares / static_cast<float>(size) + job.norm.epsilon);
  if (job.length_limit != 0) {
    factor = job.length_limit / (sqrtf(squares) + job.norm.epsilon);
    factor = factor > 1 ? 1 : factor;
  }
  __syncwarp();
  for (int i = lane_index(); i < size; i += kWarp) {
    x[i] = scaled(x[i], factor, job.norm.weights, own_head() * job.weight_stride + i);
  }
}

__global__ void __launch_bounds__(kRowThreads) dot_heads(const DotHeadsJob job) {
  take_turn();
  if (own_head() >= job.heads) return;
  const int row = block_index().x;
  const float* a = job.a[row] + own_head() * job.head_size;
  const float* b = job.b[row] + own_head() * job.b_stride;
  float sum = 0;
  UNROLL_BY_8 for (int i = thread_index() % kSumLanes; i < job.head_size; i += kSumLanes) {
    sum = fmaf(a[i], b[i], sum);
  }
  sum = total_of_lanes(sum);
  if (lane_index() == 0) job.out[row][own_head()] = sum * job.scale;
}

__global__ void __launch_bounds__(kRowThreads) multiply(const MultiplyJob job) {
  take_turn();
  const int row = block_index().x;
  const int column = own_column();
  if (column >= job.columns) return;
  float product = job.a[row][column % job.a_columns];
  if (job.b.data != nullptr) product *= job.b[row][column / job.b_run];
  float& out = job.out[row][column];
  out = job.add ? fmaf(product, job.scale, out) : product * job.scale;
}

}  // namespace

void add_gate_kernels(Catalog& catalog) {
  add_kernel<layer_norm>(catalog);
  add_kernel<activate>(catalog);
  add_kernel<softmax>(catalog);
  add_kernel<normalize_heads>(catalog);
  add_kernel<dot_heads>(catalog);
  add_kernel<multiply>(catalog);
}

}  // namespace tandem::cuda
