// The indexer of sparse attention.

#include "backends/cuda/kernels/exact_math.h"
#include "ops/scalar/key_rank.h"

namespace tandem::cuda {
namespace {

// A bitonic sort of a power of two of values, the largest first. For a whole block.
DEVICE void sort_descending(std::uint64_t* values, int count) {
  ROLLED for (int length = 2; length <= count; length *= 2) {
    ROLLED for (int distance = length / 2; distance > 0; distance /= 2) {
      __syncthreads();
      for (int pair = thread_index(); pair < count / 2; pair += block_threads()) {
        const int low = pair / distance * 2 * distance + pair % distance;
        const std::uint64_t first = values[low];
        const std::uint64_t second = values[low + distance];
        if ((first < second) != ((low & length) == 0)) continue;
        values[low] = second;
        values[low + distance] = first;
      }
    }
  }
  __syncthreads();
}

DEVICE float score_of_token(const ChooseKeysJob& job, const ChoosingRow& own, int token) {
  const std::byte* page = job.cache.head(job.pages[own.table + token / kPageTokens], 0);
  const int size = job.shape.head_size;
  float score = 0;
  ROLLED for (int head = 0; head < job.shape.heads; ++head) {
    const float* query = job.queries[own.row] + head * size;
    float dot = 0;
    UNROLL_BY_8 for (int i = 0; i < size; ++i) {
      const int at = key_index(token % kPageTokens, i);
      const float key = job.cache.type == CacheType::kF32
                            ? reinterpret_cast<const float*>(page)[at]
                            : widen_f16(reinterpret_cast<const std::uint16_t*>(page)[at]);
      dot = fmaf(query[i], key, dot);
    }
    const float weight = job.weights.data != nullptr ? job.weights[own.row][head] : 1;
    score = fmaf(dot > 0 ? dot : 0.0F, weight, score);
  }
  return score;
}

// The best so far stay in the first half of shared memory, and the next scores fill the second.
__global__ void __launch_bounds__(kRowThreads)
    choose_keys(const __grid_constant__ ChooseKeysJob job) {
  take_turn();
  const ChoosingRow own = job.rows[block_index().x];
  const KeyBudget& budget = job.shape.budget;
  const int groups = budget.whole_groups(own.position);
  auto* ranks = shared_array<std::uint64_t>();
  for (int i = thread_index(); i < job.kept; i += block_threads()) ranks[i] = 0;
  ROLLED for (int first = 0; first < groups; first += job.kept) {
    for (int i = thread_index(); i < job.kept; i += block_threads()) {
      const int group = first + i;
      const int last_token = (group + 1) * budget.group - 1;
      ranks[job.kept + i] =
          group < groups
              ? rank_of_group(__float_as_uint(score_of_token(job, own, last_token)), group)
              : 0;
    }
    sort_descending(ranks, 2 * job.kept);
  }

  // Without their scores, ranks put earlier groups first.
  const int wanted = budget.tokens / budget.group;
  for (int i = thread_index(); i < job.kept; i += block_threads()) {
    ranks[i] = i < wanted ? ranks[i] & 0xffffffff : 0;
  }
  sort_descending(ranks, job.kept);
  for (int i = thread_index(); i < budget.keys_seen(own.position); i += block_threads()) {
    const int group = i < budget.tokens ? group_of_rank(ranks[i / budget.group]) : groups;
    job.chosen[own.row][i] = static_cast<float>(group * budget.group + i % budget.group);
  }
}

}  // namespace

void add_index_kernels(Catalog& catalog) { add_kernel<choose_keys>(catalog); }

}  // namespace tandem::cuda
