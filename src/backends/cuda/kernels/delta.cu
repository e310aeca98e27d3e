// The parts of recurrent layers between their products. States lie as they do on the CPU.

#include "backends/cuda/kernels/exact_math.h"
#include "ops/scalar/delta_gates.h"

namespace tandem::cuda {
namespace {

// A thread's column of a state, which it keeps in shared memory while it follows a run.
class StateColumn {
 public:
  // In a state, its `count` values lie `stride` apart from `offset` on.
  DEVICE StateColumn(const DeltaRuns& pass, std::size_t offset, int count, int stride)
      : pass_(pass), offset_(offset), count_(count), stride_(stride) {}

  DEVICE float& operator[](int i) const {
    return shared_array<float>()[i * block_threads() + thread_index()];
  }

  DEVICE void load(StateId id) const {
    UNROLL_BY_8 for (int i = 0; i < count_; ++i)(*this)[i] = id == kNoState ? 0 : stored(id, i);
  }

  DEVICE void save(StateId id) const {
    if (id == kNoState) return;
    UNROLL_BY_8 for (int i = 0; i < count_; ++i) stored(id, i) = (*this)[i];
  }

 private:
  DEVICE float& stored(StateId id, int i) const {
    return pass_.states[id * pass_.state_stride + offset_ + i * stride_];
  }

  const DeltaRuns& pass_;
  std::size_t offset_;
  int count_;
  int stride_;
};

// The grid is runs, then channels. A thread takes one channel through its run.
__global__ void __launch_bounds__(ConvolveJob::kThreads)
    convolve(const __grid_constant__ ConvolveJob job) {
  constexpr int kBatch = 8;
  take_turn();
  const DeltaRuns& pass = job.pass;
  const int channels = pass.shape.channels();
  const int channel = block_index().y * ConvolveJob::kThreads + thread_index();
  if (channel >= channels) return;
  const int older = pass.shape.kernel_size - 1;
  const float* filter = job.filters + channel;
  const StateRun run = pass.runs[block_index().x];
  const StateColumn history(pass, pass.shape.matrix_floats() + channel, older, channels);
  history.load(run.from);
  const int end = run.first_row + run.rows;
  for (int first = run.first_row; first < end; first += kBatch) {
    float inputs[kBatch];
    UNROLL for (int i = 0; i < kBatch; ++i) inputs[i] =
        pass.channels[min(first + i, end - 1)][channel];
    UNROLL for (int i = 0; i < kBatch; ++i) {
      if (first + i >= end) continue;
      float sum = inputs[i] * filter[older * channels];
      float added = 0;
      if (job.own_filter_run > 0) {
        const float* taps = pass.gates[first + i] + channel / job.own_filter_run * (older + 1);
        ROLLED for (int lag = 0; lag <= older; ++lag) {
          added = fmaf(lag == 0 ? inputs[i] : history[older - lag], taps[lag], added);
        }
      }
      ROLLED for (int tap = 0; tap < older; ++tap) {
        sum = fmaf(history[tap], filter[tap * channels], sum);
        history[tap] = tap + 1 < older ? history[tap + 1] : inputs[i];
      }
      if (job.own_filter_run > 0) sum += added;
      if (job.biases != nullptr) sum += job.biases[channel];
      pass.channels[first + i][channel] = job.applies_silu ? sigmoid_gated(sum, sum) : sum;
      history.save(pass.snapshots[first + i]);
    }
  }
  history.save(run.to);
}

// The grid is rows, then heads. A warp takes a query or a key, and those behind them the gates.
__global__ void __launch_bounds__(kRowThreads) prepare_heads(const PrepareHeadsJob job) {
  take_turn();
  const DeltaShape& shape = job.pass.shape;
  const int row = block_index().x;
  const int head = block_index().y * block_warps() + warp_index();
  if (head < 2 * shape.key_heads) {
    if (shape.is_mamba()) return;
    float* x = job.pass.channels[row] + head * shape.key_size;
    const float length = head < shape.key_heads ? 1 / sqrtf(static_cast<float>(shape.key_size)) : 1;
    const float squares = total_of_lanes(add_squares(0, x, shape.key_size));
    const float factor = length / sqrtf(squares + kLengthEpsilon);
    __syncwarp();
    for (int i = lane_index(); i < shape.key_size; i += kWarp) x[i] = x[i] * factor + 0.0F;
    return;
  }
  const int value_head = (head - 2 * shape.key_heads) * kWarp + lane_index();
  if (value_head >= shape.value_heads) return;
  open_gates(job.pass.gates[row][value_head], job.pass.gates[row][shape.value_heads + value_head],
             shape.is_mamba(), job.step_biases[value_head], job.log_rates[value_head]);
}

// The grid is runs, then the strips of all value heads. A lane takes one of a strip's columns.
__global__ void __launch_bounds__(kWarp) recur(const __grid_constant__ RecurJob job) {
  static_assert(kStateStrip == kWarp);
  constexpr int kRows = RecurJob::kStagedRows;
  take_turn();
  const DeltaRuns& pass = job.pass;
  const DeltaShape& shape = pass.shape;
  const int size = shape.key_size;
  const int head = block_index().y / shape.strips();
  const int column = block_index().y % shape.strips() * kStateStrip + lane_index();
  const bool real = column < shape.value_size;
  const int key_column = head / (shape.value_heads / shape.key_heads) * size;
  const int value_column = shape.value_column() + head * shape.value_size + column;
  const StateRun run = pass.runs[block_index().x];
  const StateColumn state(pass, block_index().y * shape.strip_floats() + lane_index(), size,
                          kStateStrip);
  // Behind the state: each staged row's query and key, then its values and gates.
  float* staged = shared_array<float>() + size * kWarp;
  const int stride = 2 * size + 3 * kWarp;
  state.load(run.from);

  const int end = run.first_row + run.rows;
  for (int first = run.first_row; first < end; first += kRows) {
    const int rows = min(kRows, end - first);
    __syncwarp();
    UNROLL_BY_8 for (int i = 0; i < rows; ++i) {
      const float* x = pass.channels[first + i];
      float* to = staged + i * stride;
      for (int at = lane_index(); at < size; at += kWarp) {
        to[at] = x[shape.query_column() + key_column + at];
        to[size + at] = x[shape.key_column() + key_column + at];
      }
      to += 2 * size + lane_index();
      to[0] = real ? x[value_column] : 0;
      to[kWarp] = pass.gates[first + i][head];
      to[2 * kWarp] = pass.gates[first + i][shape.value_heads + head];
    }
    __syncwarp();
    ROLLED for (int i = 0; i < rows; ++i) {
      const float* query = staged + i * stride;
      const float* key = query + size;
      const float* own = key + size + lane_index();
      const float decay = own[2 * kWarp];
      float change = own[0];
      if (!shape.is_mamba()) {
        float recalled = 0;
        UNROLL_BY_8 for (int k = 0; k < size; ++k) recalled = fmaf(key[k], state[k], recalled);
        change -= recalled * decay;
      }
      change *= own[kWarp];
      float value = 0;
      // In batches, since the compiler cannot tell that the stores leave the loads alone.
      for (int start = 0; start < size; start += 8) {
        float updated[8];
        UNROLL for (int k = 0; k < 8; ++k) {
          if (start + k >= size) continue;
          updated[k] = fmaf(key[start + k], change, state[start + k] * decay);
          value = fmaf(query[start + k], updated[k], value);
        }
        UNROLL for (int k = 0; k < 8; ++k) {
          if (start + k < size) state[start + k] = updated[k];
        }
      }
      if (shape.is_mamba()) value = fmaf(own[0], job.skips[head], value);
      if (real) pass.channels[first + i][value_column] = value;
      state.save(pass.snapshots[first + i]);
    }
  }
  state.save(run.to);
}

}  // namespace

void add_delta_kernels(Catalog& catalog) {
  add_kernel<convolve>(catalog);
  add_kernel<prepare_heads>(catalog);
  add_kernel<recur>(catalog);
}

}  // namespace tandem::cuda
