#pragma once

// Attention over one span of an int8 cache. Both products are exact, so tensor cores do them, with
// a row of their tiles for each query.

#include "backends/cuda/kernels/attention_block.h"
#include "backends/cuda/kernels/quantize_head.h"

namespace tandem::cuda {

// In shared memory, levels take the place of a query's floats and of its scores. Their scales lie
// behind those.
class Int8SpanAttention : BlockSpan {
 public:
  using BlockSpan::BlockSpan;

  // By the warps that have loaded them.
  DEVICE static void prepare_queries(const AttentionBlock& block) {
    const int count = block.job.cache.head_size;
    const int size = int8_head_size(count);
    ROLLED for (int query = warp_index(); query < block.count(); query += block_warps()) {
      float* x = block.query(query);
      const std::uint16_t scale = quantize_head(
          x, count, HeadPart::kQuery, [&](int i, std::uint8_t level) { bytes_of(x)[i] = level; });
      if (lane_index() == 0)
        x[size] = widen_bf16(scale) * (block.job.scale / static_cast<float>(hadamard_size(size)));
    }
  }

  // For the whole block.
  DEVICE void run() const {
    list_pages();
    score();
    __syncthreads();
    weigh([&](const LaneScores& scores) { return store_weights(scores); });
    __syncthreads();
    mix();
    __syncthreads();
  }

 private:
  static constexpr int kTileRows = 16;
  static constexpr int kTileColumns = 8;
  static constexpr int kTileDepth = 32;

  DEVICE static std::uint8_t* bytes_of(float* x) { return reinterpret_cast<std::uint8_t*>(x); }
  DEVICE static std::uint32_t word_at(const void* at) {
    return *static_cast<const std::uint32_t*>(at);
  }
  DEVICE static float scale_at(const std::byte* at) {
    return widen_bf16(*reinterpret_cast<const std::uint16_t*>(at));
  }
  DEVICE Int8Head head() const { return {int8_head_size(block_.job.cache.head_size)}; }

  // A lane gives one quad in four of a row and of a column, and gets two columns of two rows.
  DEVICE static int own_line() { return lane_index() / 4; }
  DEVICE static int own_quad() { return lane_index() % 4 * 4; }
  DEVICE static int row_of_sum(int i) { return own_line() + i / 2 * 8; }
  DEVICE static int column_of_sum(int i) { return lane_index() % 4 * 2 + i % 2; }

  // The last query stands in for those behind it.
  DEVICE int existing(int query) const { return min(query, block_.count() - 1); }

  template <typename RowOf>
  DEVICE void load_rows(std::uint32_t (&a)[4], int query, int first, const RowOf& row_of) const {
    UNROLL for (int i = 0; i < 4; ++i) {
      a[i] = word_at(bytes_of(row_of(existing(query + own_line() + i % 2 * 8))) + first +
                     i / 2 * 16 + own_quad());
    }
  }

  // Calls body(first query, first column) for the warp's share of the tiles.
  template <typename Body>
  DEVICE void for_each_tile(int first_column, int end_column, const Body& body) const {
    const int across = divide_up(end_column - first_column, kTileColumns);
    const int tiles = across * divide_up(block_.count(), kTileRows);
    ROLLED for (int tile = warp_index(); tile < tiles; tile += block_warps()) {
      body(tile / across * kTileRows, first_column + tile % across * kTileColumns);
    }
  }

  DEVICE void score() const {
    const Int8Head layout = head();
    for_each_tile(begin_ / kTileColumns * kTileColumns, end_, [&](int query, int token) {
      const Token key = find(token + own_line());
      int dots[4] = {};
      UNROLL_BY_4 for (int first = 0; first < layout.size; first += kTileDepth) {
        std::uint32_t a[4];
        load_rows(a, query, first, [&](int index) { return block_.query(index); });
        std::uint32_t b[2];
        UNROLL for (int i = 0; i < 2; ++i) {
          b[i] =
              word_at(key.page + layout.key_at(key.slot, first + 16 * i + own_quad())) ^ 0x80808080;
        }
        int sums[4];
        multiply_bytes(sums, a, b, 0);
        UNROLL for (int i = 0; i < 4; ++i) dots[i] += sums[i];
      }
      UNROLL for (int i = 0; i < 4; ++i) {
        const int row = query + row_of_sum(i);
        if (row >= block_.count()) continue;
        const Token own = find(token + column_of_sum(i));
        block_.scores(row)[token + column_of_sum(i)] =
            static_cast<float>(dots[i]) * scale_at(own.page + layout.key_scale_at(own.slot)) *
            block_.query(row)[layout.size];
      }
    });
  }

  DEVICE static float rough_exp(float x) {
    x = fmaxf(x, kLowestScore);
    const float shifted = fmaf(x, kLog2E, kRoundingShift);
    const float r = fmaf(x, kLog2E, kRoundingShift - shifted);
    const float power = fmaf(fmaf(kPowerSquare, r, kPowerLinear), r, 1.0F);
    return __uint_as_float(__float_as_uint(power) + (__float_as_uint(shifted) << 23));
  }

  DEVICE float store_weights(const LaneScores& scores) const {
    __syncwarp();  // all scores have been read
    float* row = block_.scores(scores.query);
    float sum = 0;
    UNROLL for (int index = 0; index < kWeightBlocks; ++index) {
      float weights[kQuadsInNarrowSum] = {};
      float extent = 0;
      UNROLL for (int i = 0; i < kQuadsInNarrowSum; ++i) {
        const int page = index * kQuadsInNarrowSum + i;
        if (!scores.sees(page)) continue;
        const Token value = find(LaneScores::token(page));
        const float weight = rough_exp(scores.of_page[page]);
        sum += weight;
        weights[i] = weight * scale_at(value.page + head().value_scale_at(value.slot));
        extent += weights[i];
      }
      extent = fmaxf(extent + shuffle_xor(extent, 1), kSmallestGroup);
      UNROLL for (int half = kSumLanes / 2; half > 1; half /= 2) {
        extent = fmaxf(extent, shuffle_xor(extent, half));
      }
      if (!scores.real) continue;
      const float inverse = kLargestWeightSum / extent;
      UNROLL for (int i = 0; i < kQuadsInNarrowSum; ++i) {
        bytes_of(row)[LaneScores::token(index * kQuadsInNarrowSum + i)] =
            static_cast<std::uint8_t>(__float_as_uint(weights[i] * inverse + kRoundingShift));
      }
      if (thread_index() % kSumLanes == 0)
        row[kSpanTokens + index] = extent * (1 / kLargestWeightSum);
    }
    return sum;
  }

  // One dimension of four tokens. Stale bytes meet a weight of zero.
  DEVICE std::uint32_t load_values(int token, int dimension) const {
    if (block_.item.is_sparse == 0)
      return word_at(pages()[token / kPageTokens] +
                     head().value_at(token % kPageTokens, dimension));
    std::uint32_t quad = 0;
    ROLLED for (int i = 0; i < 4; ++i) {
      const Token found = find(token + i);
      quad |= static_cast<std::uint32_t>(found.page[head().value_at(found.slot, dimension)])
              << 8 * i;
    }
    return quad;
  }

  DEVICE void mix() const {
    for_each_tile(0, block_.job.value_size, [&](int query, int dimension) {
      float mixes[4] = {};
      UNROLL_BY_4 for (int index = begin_ / kWeightBlock; index * kWeightBlock < end_; ++index) {
        int dots[4] = {};
        UNROLL for (int done = 0; done < kWeightBlock; done += kTileDepth) {
          const int first = index * kWeightBlock + done;
          std::uint32_t a[4];
          load_rows(a, query, first, [&](int row) { return block_.scores(row); });
          const std::uint32_t b[2] = {load_values(first + own_quad(), dimension + own_line()),
                                      load_values(first + 16 + own_quad(), dimension + own_line())};
          add_unsigned_products(dots, a, b);
        }
        UNROLL for (int i = 0; i < 4; ++i) {
          const float scale = block_.scores(existing(query + row_of_sum(i)))[kSpanTokens + index];
          mixes[i] = fmaf(static_cast<float>(dots[i]), scale, mixes[i]);
        }
      }
      UNROLL for (int i = 0; i < 4; ++i) {
        fold_output(query + row_of_sum(i), dimension + column_of_sum(i), mixes[i]);
      }
    });
  }
};

}  // namespace tandem::cuda
