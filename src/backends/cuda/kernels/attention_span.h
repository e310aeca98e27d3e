#pragma once

// Attention over one span. The specification's dots and mixes are chains of f32 FMAs, which tensor
// cores cannot reproduce. So both are small products in registers, with each chain in one thread.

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

// Eight steps of a chain, as the cache has them.
template <typename Stored>
struct Chunk {
  static constexpr int kPerWord = sizeof(Stored) == 2 ? 2 : 1;
  Run<std::uint32_t, kChunk / kPerWord> words;

  DEVICE static Chunk load(const Stored* from) {
    return {load_run<kChunk / kPerWord>(reinterpret_cast<const std::uint32_t*>(from))};
  }

  template <typename ValueAt>
  DEVICE static Chunk gather(const ValueAt& value_at) {
    Chunk chunk{};
    UNROLL for (int i = 0; i < kChunk; ++i) {
      chunk.words.at[i / kPerWord] |= std::uint32_t{value_at(i)} << (i % kPerWord * 16);
    }
    return chunk;
  }

  DEVICE float operator[](int i) const {
    const std::uint32_t word = words.at[i / kPerWord];
    if constexpr (kPerWord == 1) return __uint_as_float(word);
    return widen_f16(i % 2 == 0 ? word & 0xffff : word >> 16);
  }
};

// `Stored` is an unsigned integer as wide as the cache's type.
template <typename Stored, int kTile>
class SpanAttention {
 public:
  DEVICE SpanAttention(const AttentionBlock& block, int span)
      : block_(block),
        start_(span * kSpanTokens),
        begin_(max(block.begin_key(0) - start_, 0)),
        end_(min(block.end_key(block.item.rows - 1) - start_, kSpanTokens)) {}

  // For the whole block.
  DEVICE void run() const {
    if (thread_index() < kSpanPages) {
      pages()[thread_index()] =
          reinterpret_cast<const Stored*>(block_.page(start_ / kPageTokens + thread_index()));
    }
    __syncthreads();
    score();
    __syncthreads();
    weigh();
    __syncthreads();
    block_.job.cache.latent || block_.item.is_sparse != 0 ? mix<true>() : mix<false>();
    __syncthreads();
  }

 private:
  static constexpr int kQueries = kAttentionTiles[kTile].queries;
  static constexpr int kColumns = kAttentionTiles[kTile].columns;
  static constexpr int kDepth = sizeof(Stored) == 2 ? kAttentionTiles[kTile].depth : 1;
  static constexpr int kWarpColumns = kColumns * kWarp;
  using Sums = float[kQueries][kColumns];

  DEVICE static const Stored** pages() { return shared_array<const Stored*>(); }

  struct Token {
    const Stored* page;
    int slot;
  };

  // Counted from the span's start.
  DEVICE Token find(int token) const {
    if (block_.item.is_sparse == 0) return {pages()[token / kPageTokens], token % kPageTokens};
    const int position = block_.chosen_position(start_ + token);
    return {reinterpret_cast<const Stored*>(block_.any_page(position / kPageTokens)),
            position % kPageTokens};
  }

  // Calls body(first query, this lane's first column) for the warp's share of the tiles.
  template <typename Body>
  DEVICE void for_each_tile(int first_column, int end_column, const Body& body) const {
    const int across = divide_up(end_column - first_column, kWarpColumns);
    const int tiles = across * divide_up(block_.count(), kQueries);
    ROLLED for (int tile = warp_index(); tile < tiles; tile += block_warps()) {
      body(tile / across * kQueries, first_column + tile % across * kWarpColumns + lane_index());
    }
  }

  DEVICE static void add_chunk(Sums& sums, const float* left, int stride,
                               const Chunk<Stored> (&chunks)[kColumns], int steps = kChunk) {
    float right[kColumns][kChunk];
    UNROLL for (int c = 0; c < kColumns; ++c) {
      UNROLL for (int i = 0; i < kChunk; ++i) right[c][i] = i < steps ? chunks[c][i] : 0;
    }
    UNROLL for (int q = 0; q < kQueries; ++q) {
      const auto factors = load_run<kChunk>(left + q * stride);
      UNROLL for (int i = 0; i < kChunk; ++i) {
        UNROLL for (int c = 0; c < kColumns; ++c) {
          sums[q][c] = fmaf(factors.at[i], right[c][i], sums[q][c]);
        }
      }
    }
  }

  // sums[q][c] += left[q][k] * load(k / 8, c)[k % 8], for each k of the chunks in order.
  template <int kAtOnce, typename Load>
  DEVICE static void add_chunks(Sums& sums, const float* left, int stride, int first, int end,
                                const Load& load) {
    ROLLED for (; first + kAtOnce <= end; first += kAtOnce) {
      Chunk<Stored> chunks[kAtOnce][kColumns];
      UNROLL for (int i = 0; i < kAtOnce; ++i) {
        UNROLL for (int c = 0; c < kColumns; ++c) chunks[i][c] = load(first + i, c);
      }
      UNROLL for (int i = 0; i < kAtOnce; ++i) {
        add_chunk(sums, left + (first + i) * kChunk, stride, chunks[i]);
      }
    }
    if constexpr (kAtOnce > 1) add_chunks<kAtOnce / 2>(sums, left, stride, first, end, load);
  }

  // Slots that no row has written may hold NaN, but their scores are never read.
  DEVICE void score() const {
    const int chunks = block_.room.query_stride / kChunk;
    for_each_tile(begin_ / kWarpColumns * kWarpColumns, end_, [&](int query, int token) {
      const Stored* keys[kColumns];
      UNROLL for (int c = 0; c < kColumns; ++c) {
        const Token found = find(token + c * kWarp);
        keys[c] = found.page + key_index(found.slot, 0);
      }
      Sums dots = {};
      add_chunks<kDepth>(dots, block_.query(query), block_.room.query_stride, 0, chunks,
                         [&](int chunk, int c) {
                           return Chunk<Stored>::load(keys[c] + chunk * key_index(0, kChunk));
                         });
      UNROLL for (int q = 0; q < kQueries; ++q) {
        UNROLL for (int c = 0; c < kColumns; ++c) {
          block_.scores(query + q)[token + c * kWarp] = dots[q][c] * block_.job.scale;
        }
      }
    });
  }

  // Half a warp takes a query, as the specification's 16 lanes. Tokens that it does not see get
  // the weight 0.
  DEVICE void weigh() const {
    const int lane = thread_index() % kSumLanes;
    ROLLED for (int first = 2 * warp_index(); first < block_.count(); first += 2 * block_warps()) {
      const int query = first + lane_index() / kSumLanes;
      const bool real = query < block_.count();
      const int begin = block_.begin_key(block_.row_of(query)) - start_;
      const int end = real ? block_.end_key(block_.row_of(query)) - start_ : begin;
      float* place = block_.scores(query) + lane;
      if (const int reach = block_.job.bias_reach; reach > 0 && real) {
        const float* bias = block_.job.position_bias[block_.item.first_row + block_.row_of(query)] +
                            block_.head_of(query) * reach;
        ROLLED for (int token = lane; token < min(end, kSpanTokens); token += kSumLanes) {
          if (token >= max(begin, end - reach)) place[token - lane] += bias[token - (end - reach)];
        }
      }
      float scores[kSpanPages];
      float top = -kInfinity;
      UNROLL for (int i = 0; i < kSpanPages; ++i) {
        const int token = i * kSumLanes + lane;
        scores[i] = token >= begin && token < end ? place[i * kSumLanes] : -kInfinity;
        top = fmaxf(top, scores[i]);
      }
      UNROLL for (int half = kSumLanes / 2; half > 0; half /= 2) {
        top = fmaxf(top, shuffle_xor(top, half));
      }
      float sum = 0;
      UNROLL for (int i = 0; i < kSpanPages; ++i) {
        const float weight = exact_exp(scores[i] - top);
        sum += weight;
        if (real) place[i * kSumLanes] = weight;
      }
      sum = total_of_lanes(sum);
      // If it sees nothing of this span, that keeps all and adds nothing.
      if (real && lane == 0) fold(block_.statistics(query), top, sum);
    }
  }

  // Latents and chosen tokens have to be gathered value by value.
  template <bool kGathers>
  DEVICE void mix() const {
    const int size = block_.job.value_size;
    const int head_size = block_.job.cache.head_size;
    for_each_tile(0, size, [&](int query, int dimension) {
      const auto load = [&](int chunk, int c) {
        constexpr int kPageChunks = kPageTokens / kChunk;
        const int own = min(dimension + c * kWarp, size - 1);
        const int slot = static_cast<unsigned>(chunk) % kPageChunks * kChunk;
        const Stored* page = pages()[static_cast<unsigned>(chunk) / kPageChunks];
        if (!kGathers) return Chunk<Stored>::load(page + value_index(slot, own, head_size));
        if (block_.item.is_sparse == 0)
          return Chunk<Stored>::gather([&](int i) { return page[key_index(slot + i, own)]; });
        return Chunk<Stored>::gather([&](int i) {
          const Token found = find(chunk * kChunk + i);
          return found.page[block_.job.cache.latent ? key_index(found.slot, own)
                                                    : value_index(found.slot, own, head_size)];
        });
      };
      // A weight of zero would not hide a NaN in an unwritten slot, so the last chunk is masked.
      const int last = (end_ - 1) / kChunk;
      Chunk<Stored> partly_written[kColumns];
      UNROLL for (int c = 0; c < kColumns; ++c) partly_written[c] = load(last, c);
      Sums mixes = {};
      add_chunks<kGathers ? 1 : kDepth>(mixes, block_.scores(query), AttentionTile::kScoreStride,
                                        begin_ / kChunk, last, load);
      add_chunk(mixes, block_.scores(query) + last * kChunk, AttentionTile::kScoreStride,
                partly_written, end_ - last * kChunk);

      UNROLL for (int q = 0; q < kQueries; ++q) {
        UNROLL for (int c = 0; c < kColumns; ++c) {
          if (query + q >= block_.count() || dimension + c * kWarp >= size) continue;
          const Statistics& factors = block_.statistics(query + q);
          float& out = block_.output(query + q)[dimension + c * kWarp];
          out = fmaf(mixes[q][c], factors.added, out * factors.kept);
        }
      }
    });
  }

  const AttentionBlock& block_;
  int start_;
  int begin_;  // the tokens that any row sees, counted from the start
  int end_;
};

}  // namespace tandem::cuda
