#pragma once

// Attention over one span of floats. The specification's dots and mixes are chains of f32 FMAs,
// which tensor cores cannot reproduce. So both are small products in registers, with each chain in
// one thread.

#include "backends/cuda/kernels/attention_block.h"

namespace tandem::cuda {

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
class SpanAttention : BlockSpan {
 public:
  using BlockSpan::BlockSpan;

  DEVICE static void prepare_queries(const AttentionBlock& /*block*/) {}

  // For the whole block.
  DEVICE void run() const {
    list_pages();
    score();
    __syncthreads();
    weigh([&](const LaneScores& scores) { return store_weights(scores); });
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

  DEVICE static const Stored* entries(const std::byte* page) {
    return reinterpret_cast<const Stored*>(page);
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
        keys[c] = entries(found.page) + key_index(found.slot, 0);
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

  // Tokens that the query does not see get 0.
  DEVICE float store_weights(const LaneScores& scores) const {
    float sum = 0;
    UNROLL for (int page = 0; page < kSpanPages; ++page) {
      const float weight = exact_exp(scores.of_page[page]);
      sum += weight;
      if (scores.real) block_.scores(scores.query)[LaneScores::token(page)] = weight;
    }
    return sum;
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
        const Stored* page = entries(pages()[static_cast<unsigned>(chunk) / kPageChunks]);
        if (!kGathers) return Chunk<Stored>::load(page + value_index(slot, own, head_size));
        if (block_.item.is_sparse == 0)
          return Chunk<Stored>::gather([&](int i) { return page[key_index(slot + i, own)]; });
        return Chunk<Stored>::gather([&](int i) {
          const Token found = find(chunk * kChunk + i);
          return entries(
              found.page)[block_.job.cache.latent ? key_index(found.slot, own)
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
          fold_output(query + q, dimension + c * kWarp, mixes[q][c]);
        }
      }
    });
  }
};

}  // namespace tandem::cuda
