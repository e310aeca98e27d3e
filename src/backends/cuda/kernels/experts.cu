// What lies around the products of a mixture of experts. The host never learns of a route.

#include "backends/cuda/kernels/exact_math.h"

namespace tandem::cuda {
namespace {

// For a whole warp.
DEVICE Largest largest_of(const float* x, int count) {
  __syncwarp();
  Largest largest;
  for (int i = lane_index(); i < count; i += kWarp) largest.consider(x[i], i);
  largest.join_warp();
  __syncwarp();
  return largest;
}

DEVICE void score_experts(const Routing& routing, const float* logits, float* scores) {
  if (routing.sigmoid) {
    for (int i = lane_index(); i < routing.experts; i += kWarp) {
      scores[i] = sigmoid_gated(1, logits[i]);
    }
    return;
  }
  const float top = largest_of(logits, routing.experts).value;
  for (int i = lane_index(); i < routing.experts; i += kWarp)
    scores[i] = exact_exp(logits[i] - top);
  __syncwarp();
  const float sum = total_of_lanes(add_values(0, scores, routing.experts));
  __syncwarp();
  for (int i = lane_index(); i < routing.experts; i += kWarp) scores[i] /= sum;
}

DEVICE void rule_out_groups(const Routing& routing, float* ranks, float* group_ranks) {
  const int size = routing.experts / routing.groups;
  __syncwarp();
  for (int group = lane_index(); group < routing.groups; group += kWarp) {
    float best = -kInfinity;
    float second = -kInfinity;
    for (int i = group * size; i < (group + 1) * size; ++i) {
      second = fmaxf(second, fminf(best, ranks[i]));
      best = fmaxf(best, ranks[i]);
    }
    group_ranks[group] = routing.leaders == 1 ? best : best + second;
  }
  for (int i = 0; i < routing.kept_groups; ++i) {
    const int kept = largest_of(group_ranks, routing.groups).index;
    if (lane_index() == 0) group_ranks[kept] = -kInfinity;
  }
  __syncwarp();
  for (int i = lane_index(); i < size * routing.groups; i += kWarp) {
    if (group_ranks[i / size] != -kInfinity) ranks[i] = -kInfinity;
  }
}

// One warp takes a row.
__global__ void __launch_bounds__(kWarp) route_rows(const RouteJob job) {
  take_turn();
  const Routing& routing = job.routing;
  float* scores = shared_array<float>();
  float* ranks = scores + routing.experts;
  float* group_ranks = ranks + routing.experts;
  int* chosen = reinterpret_cast<int*>(group_ranks + routing.groups);  // in ascending order
  score_experts(routing, job.logits[block_index().x], scores);
  for (int i = lane_index(); i < routing.experts; i += kWarp) {
    ranks[i] = scores[i] + (job.bias != nullptr ? job.bias[i] : 0);
  }
  if (routing.kept_groups < routing.groups) rule_out_groups(routing, ranks, group_ranks);

  for (int count = 0; count < routing.per_row; ++count) {
    const int expert = largest_of(ranks, routing.experts).index;
    if (lane_index() != 0) continue;
    ranks[expert] = -kInfinity;
    int at = count;
    for (; at > 0 && chosen[at - 1] > expert; --at) chosen[at] = chosen[at - 1];
    chosen[at] = expert;
  }
  __syncwarp();
  float sum = 1e-20F;
  for (int i = 0; i < routing.per_row; ++i) sum += scores[chosen[i]];
  for (int i = lane_index(); i < routing.per_row; i += kWarp) {
    const float score = scores[chosen[i]];
    float weight = (routing.normalized ? score / sum : score) * routing.scale;
    if (job.output_scales != nullptr) weight *= job.output_scales[chosen[i]];
    job.choices[block_index().x * routing.per_row + i] = {chosen[i], weight};
  }
}

// One block. The order of the slots depends on chance, but no row's arithmetic depends on its slot.
__global__ void __launch_bounds__(kRowThreads) group_rows(const GroupRowsJob job) {
  take_turn();
  int* next_slots = shared_array<int>();  // at first, each expert's count
  int& slots_taken = next_slots[job.expert_count];
  int& products_taken = next_slots[job.expert_count + 1];
  for (int i = thread_index(); i < job.expert_count + 2; i += kRowThreads) next_slots[i] = 0;
  __syncthreads();
  for (int i = thread_index(); i < job.choice_count; i += kRowThreads) {
    atomicAdd(next_slots + job.choices[i].expert, 1);
  }
  __syncthreads();

  const auto write = [&](int index, const ExpertWeights& weights, int first_row, int end_row) {
    const auto over_rows = [&](Product product, const std::byte* matrix, const float* bias) {
      product.weights = matrix;
      product.bias = bias;
      product.first_row = first_row;
      product.end_row = end_row;
      return product;
    };
    job.gate_ups[index] = over_rows(job.gate_up, weights.gate_up, weights.gate_up_bias);
    job.downs[index] = over_rows(job.down, weights.down, weights.down_bias);
  };
  for (int expert = thread_index(); expert < job.expert_count; expert += kRowThreads) {
    const int count = next_slots[expert];
    if (count == 0) continue;
    const int first = next_slots[expert] = atomicAdd(&slots_taken, round_up(count, kStripRows));
    int index = atomicAdd(&products_taken, divide_up(count, job.tile_rows));
    for (int done = 0; done < count; done += job.tile_rows) {
      write(index++, job.experts[expert], first + done, first + min(count, done + job.tile_rows));
    }
  }
  __syncthreads();
  for (int i = products_taken + thread_index(); i < job.product_count; i += kRowThreads) {
    write(i, {}, 0, 0);
  }
  for (int i = thread_index(); i < job.choice_count; i += kRowThreads) {
    job.slots[i] = atomicAdd(next_slots + job.choices[i].expert, 1);
  }
}

// The grid is choices, then parts of a row.
__global__ void __launch_bounds__(kRowThreads) gather_inputs(const GatherInputsJob job) {
  take_turn();
  const ActivationFormat format = job.x.format;
  const int words = group_words(format);
  const int index = block_index().y * kRowThreads + thread_index();
  const int group = index / words;
  if (group >= job.groups) return;
  const auto word = [&](const Inputs& x, int row) -> std::uint32_t& {
    auto* block = reinterpret_cast<std::uint32_t*>(x.block(row, group));
    return block[word_in_block(format, row, index % words)];
  };
  std::uint32_t& in_slot = word(job.by_slot, job.slots[block_index().x]);
  std::uint32_t& in_row = word(job.x, block_index().x / job.per_row);
  job.reverses ? in_row = in_slot : in_slot = in_row;
}

__global__ void __launch_bounds__(kRowThreads) mix_experts(const MixExpertsJob job) {
  take_turn();
  const int row = block_index().x;
  const int column = block_index().y * kRowThreads + thread_index();
  if (column >= job.columns) return;
  float sum = job.add ? job.out[row][column] : 0;
  UNROLL_BY_8 for (int i = row * job.per_row; i < (row + 1) * job.per_row; ++i) {
    sum = fmaf(job.outputs[job.slots[i]][column], job.choices[i].weight * job.scale, sum);
  }
  if (job.shared.data != nullptr) {
    const float weight =
        job.shared_logit.data != nullptr ? sigmoid_gated(1, *job.shared_logit[row]) : 1;
    sum = fmaf(job.shared[row][column], weight * job.scale, sum);
  }
  job.out[row][column] = sum;
}

}  // namespace

void add_expert_kernels(Catalog& catalog) {
  add_kernel<route_rows>(catalog);
  add_kernel<group_rows>(catalog);
  add_kernel<gather_inputs>(catalog);
  add_kernel<mix_experts>(catalog);
}

}  // namespace tandem::cuda
