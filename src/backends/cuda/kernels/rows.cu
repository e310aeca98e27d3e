// Kernels that work on each row by itself.

#include "backends/cuda/kernels/encode.h"

namespace tandem::cuda {
namespace {

// A thread keeps to one column, so rows that ascend can move within a tensor.
__global__ void __launch_bounds__(kRowThreads) copy_rows(const CopyRowsJob job) {
  constexpr int kBatch = 8;
  take_turn();
  const int column = block_index().y * kRowThreads + thread_index();
  if (column >= job.columns) return;
  const int end = min(job.rows, (block_index().x + 1) * job.block_rows);
  for (int first = block_index().x * job.block_rows; first < end; first += kBatch) {
    float values[kBatch];
    UNROLL for (int i = 0; i < kBatch; ++i) {
      const int row = min(first + i, end - 1);
      values[i] = job.x[job.chosen != nullptr ? job.chosen[row] : row][column];
    }
    UNROLL for (int i = 0; i < kBatch; ++i) {
      if (first + i < end) job.out[first + i][column] = values[i];
    }
  }
}

// The specification allows only 16 chains, so one warp adds what the block has fetched.
DEVICE float inverse_rms_of_row(const float* x, int columns, float epsilon) {
  constexpr int kStaged = NormalizeJob::kStagedValues;
  float* staged = shared_array<float>();
  float& factor = staged[kStaged];
  float sum = 0;
  for (int first = 0; first < columns; first += kStaged) {
    const int count = min(kStaged, columns - first);
    float values[kStaged / kRowThreads];
    UNROLL for (int i = 0; i < kStaged / kRowThreads; ++i) {
      values[i] = x[first + min(i * kRowThreads + thread_index(), count - 1)];
    }
    if (first > 0) __syncthreads();
    UNROLL for (int i = 0; i < kStaged / kRowThreads; ++i) {
      staged[i * kRowThreads + thread_index()] = values[i];
    }
    __syncthreads();
    if (warp_index() == 0) sum = add_squares(sum, staged, count);
  }
  if (warp_index() == 0) sum = inverse_rms(sum, columns, epsilon);
  if (thread_index() == 0) factor = sum;
  __syncthreads();
  return factor;
}

// Several blocks may encode a row. Each adds all of its squares.
__global__ void __launch_bounds__(kRowThreads) normalize(const NormalizeJob job) {
  const float* weights = job.norm.weights;
  for (int i = thread_index() * kWarp; weights != nullptr && i < job.columns;
       i += kRowThreads * kWarp) {
    prefetch(weights + i);
  }
  take_turn();
  const int row = block_index().x;
  const float* x = job.x[row];
  const bool is_active = job.norm.epsilon != 0;
  const float factor = is_active ? inverse_rms_of_row(x, job.columns, job.norm.epsilon) : 1;
  const auto normalized = [&](int i) {
    return is_active ? scaled(x[i], factor, weights, i) : x[i];
  };
  if (job.encoded.data == nullptr) {
    for (int i = thread_index(); i < job.columns; i += kRowThreads) job.out[row][i] = normalized(i);
    return;
  }
  const int part_groups = divide_up(job.columns, kGroup);
  const int groups = job.parts * part_groups;
  const int share = divide_up(groups, grid_size().y);
  const int first = block_index().y * share;
  encode_groups(
      job.encoded, first, min(groups, first + share),
      [&](int group) { return GroupPlace{row, group}; },
      [&](const GroupPlace& place, int element) {
        const int part = place.group / part_groups;
        const int column = (place.group - part * part_groups) * kGroup + element;
        const float value = normalized(part * job.part_stride + min(column, job.columns - 1));
        return column < job.columns ? value : 0;
      });
}

__global__ void __launch_bounds__(kRowThreads) reorder(const ReorderJob job) {
  constexpr int kBlockGroups = kRowThreads / 4;
  take_turn();
  const int row = block_index().x;
  const int first = block_index().y * kBlockGroups;
  encode_groups(
      job.out, first, min(divide_up(job.columns, kGroup), first + kBlockGroups),
      [&](int group) { return GroupPlace{row, group}; },
      [&](const GroupPlace& place, int element) {
        const int at = place.group * kGroup + element;
        const auto column = static_cast<int>(job.order[min(at, job.columns - 1)]);
        const auto& block = *reinterpret_cast<const InputBlock<ActivationFormat::kInt8>*>(
            job.x.block(row, column / kGroup));
        const auto* levels = reinterpret_cast<const std::int8_t*>(block.words[row % kStripRows]);
        const auto level = static_cast<float>(levels[quad_place(column % kGroup)]);
        return at < job.columns ? level * block.scales[row % kStripRows] : 0;
      });
}

// The grid is rows, then parts of a row.
__global__ void __launch_bounds__(kRowThreads) move_activations(const MoveActivationsJob job) {
  take_turn();
  const int row = block_index().x;
  const int index = block_index().y * kRowThreads + thread_index();
  if (index >= job.row_pairs) return;
  const ActivationFormat format = job.x.format;
  const int group_pairs = 2 * group_words(format);
  int pair = index % group_pairs;
  if (format == ActivationFormat::kInt8 && pair < kGroup / 2) pair = quad_place(2 * pair) / 2;
  auto* block = reinterpret_cast<std::uint16_t*>(job.x.block(row, index / group_pairs));
  std::uint16_t& in_strip = block[2 * word_in_block(format, row, pair / 2) + pair % 2];
  std::uint16_t& exported = job.exported[std::size_t{1} * row * job.row_pairs + index];
  job.exports ? exported = in_strip : in_strip = exported;
}

// A warp takes a head.
__global__ void __launch_bounds__(kRowThreads) gate_heads(const GateHeadsJob job) {
  take_turn();
  const int head = block_index().y * block_warps() + warp_index();
  if (head >= job.heads) return;
  float* x = job.x[block_index().x] + head * job.head_size;
  const float* gates = job.gates[block_index().x] + head * job.head_size;
  const Normalized normalized(x, job.head_size, job.norm);
  for (int i = lane_index(); i < job.head_size; i += kWarp) {
    x[i] = sigmoid_gated(normalized[i] * gates[i], gates[i]);
  }
}

__global__ void __launch_bounds__(kRowThreads) add_silu(const AddSiluJob job) {
  take_turn();
  const int column = block_index().y * kRowThreads + thread_index();
  if (column >= job.columns) return;
  const float gate = job.gates[block_index().x][column];
  job.x[block_index().x][column] += sigmoid_gated(gate, gate);
}

}  // namespace

void add_row_kernels(Catalog& catalog) {
  add_kernel<copy_rows>(catalog);
  add_kernel<normalize>(catalog);
  add_kernel<reorder>(catalog);
  add_kernel<move_activations>(catalog);
  add_kernel<gate_heads>(catalog);
  add_kernel<add_silu>(catalog);
}

}  // namespace tandem::cuda
