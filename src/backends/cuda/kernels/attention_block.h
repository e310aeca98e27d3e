#pragma once

// What attention over one span has in common for every type of cache.

#include "backends/cuda/attention_room.h"
#include "backends/cuda/kernels/exact_math.h"

namespace tandem::cuda {

DEVICE void fold(Statistics& into, float max, float sum) {
  const bool higher = max > into.max;
  const float smaller = exact_exp(higher ? into.max - max : max - into.max);
  into.kept = higher ? smaller : 1;
  into.added = higher ? 1 : smaller;
  into.max = higher ? max : into.max;
  into.sum = fmaf(sum, into.added, into.sum * into.kept);
}

// A block's queries, which count through the heads of each of its rows in turn.
struct AttentionBlock {
  const AttentionJob& job;
  AttentionItem item;
  AttentionRoom room;
  int first_head;

  DEVICE int count() const { return item.rows * job.block_heads; }
  DEVICE int row_of(int query) const { return query / job.block_heads; }
  DEVICE int head_of(int query) const { return first_head + query % job.block_heads; }
  DEVICE int begin_key(int row) const { return max(0, end_key(row) - job.window); }
  DEVICE int end_key(int row) const { return item.position + row + 1; }

  DEVICE Statistics& statistics(int query) const {
    return shared_array<Statistics>(AttentionRoom::kStatistics)[query];
  }
  DEVICE float* query(int index) const {
    return shared_array<float>(room.queries) + index * room.query_stride;
  }
  DEVICE float* scores(int query) const {
    return shared_array<float>(room.scores) + query * AttentionTile::kScoreStride;
  }
  DEVICE float* output(int query) const {
    return shared_array<float>(room.outputs) + query * job.value_size;
  }

  // This block's part of a page. Where it sees no page, its nearest one stands in.
  DEVICE const std::byte* page(int index) const {
    index = min(max(index, begin_key(0) / kPageTokens), (end_key(item.rows - 1) - 1) / kPageTokens);
    return any_page(index);
  }
  DEVICE const std::byte* any_page(int index) const {
    return job.cache.head(job.pages[item.table + index],
                          first_head / (job.query_heads / job.cache.heads));
  }
  // Of a sparse row's keys. The last stands in for those behind it.
  DEVICE int chosen_position(int index) const {
    return static_cast<int>(job.chosen[item.first_row][min(index, item.position)]);
  }
};

// One span of a block's keys.
class BlockSpan {
 public:
  DEVICE BlockSpan(const AttentionBlock& block, int span)
      : block_(block),
        start_(span * kSpanTokens),
        begin_(max(block.begin_key(0) - start_, 0)),
        end_(min(block.end_key(block.item.rows - 1) - start_, kSpanTokens)) {}

 protected:
  struct Token {
    const std::byte* page;
    int slot;
  };

  // A lane's scores for one query: those of its slot in each page.
  struct LaneScores {
    int query;
    bool real;  // if not, the lane only takes part in shuffles
    int begin;  // the tokens that the query sees
    int end;
    float of_page[kSpanPages];  // less the query's highest

    DEVICE static int token(int page) { return page * kPageTokens + thread_index() % kSumLanes; }
    DEVICE bool sees(int page) const { return token(page) >= begin && token(page) < end; }
  };

  DEVICE static const std::byte** pages() { return shared_array<const std::byte*>(); }

  DEVICE void list_pages() const {
    if (thread_index() < kSpanPages)
      pages()[thread_index()] = block_.page(start_ / kPageTokens + thread_index());
    __syncthreads();
  }

  // Counted from the span's start.
  DEVICE Token find(int token) const {
    if (block_.item.is_sparse == 0) return {pages()[token / kPageTokens], token % kPageTokens};
    const int position = block_.chosen_position(start_ + token);
    return {block_.any_page(position / kPageTokens), position % kPageTokens};
  }

  // Half a warp takes a query, as the specification's 16 lanes. to_weights(LaneScores) stores the
  // weights and returns the lane's sum of them.
  template <typename ToWeights>
  DEVICE void weigh(const ToWeights& to_weights) const {
    const int lane = thread_index() % kSumLanes;
    ROLLED for (int first = 2 * warp_index(); first < block_.count(); first += 2 * block_warps()) {
      const int query = first + lane_index() / kSumLanes;
      const bool real = query < block_.count();
      const int begin = block_.begin_key(block_.row_of(query)) - start_;
      const int end = real ? block_.end_key(block_.row_of(query)) - start_ : begin;
      float* place = block_.scores(query);
      if (const int reach = block_.job.bias_reach; reach > 0 && real) {
        const float* bias = block_.job.position_bias[block_.item.first_row + block_.row_of(query)] +
                            block_.head_of(query) * reach;
        ROLLED for (int token = lane; token < min(end, kSpanTokens); token += kSumLanes) {
          if (token >= max(begin, end - reach)) place[token] += bias[token - (end - reach)];
        }
      }
      LaneScores scores{query, real, begin, end};
      float top = -kInfinity;
      UNROLL for (int page = 0; page < kSpanPages; ++page) {
        scores.of_page[page] = scores.sees(page) ? place[LaneScores::token(page)] : -kInfinity;
        top = fmaxf(top, scores.of_page[page]);
      }
      UNROLL for (int half = kSumLanes / 2; half > 0; half /= 2) {
        top = fmaxf(top, shuffle_xor(top, half));
      }
      UNROLL for (float& score : scores.of_page) score -= top;
      const float sum = total_of_lanes(to_weights(scores));
      // If it sees nothing of this span, that keeps all and adds nothing.
      if (real && lane == 0) fold(block_.statistics(query), top, sum);
    }
  }

  DEVICE void fold_output(int query, int dimension, float mix) const {
    if (query >= block_.count() || dimension >= block_.job.value_size) return;
    const Statistics& factors = block_.statistics(query);
    float& out = block_.output(query)[dimension];
    out = fmaf(mix, factors.added, out * factors.kept);
  }

  const AttentionBlock& block_;
  int start_;
  int begin_;  // the tokens that any row sees, counted from the start
  int end_;
};

}  // namespace tandem::cuda
