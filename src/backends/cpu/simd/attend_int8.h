#pragma once

// A tile of queries over one span of an int8 cache: integer scores with a lane for each key,
// weights rounded to bytes, then an integer mix with a lane for each dimension.

#include "backends/cpu/simd/attend.h"
#include "backends/cpu/simd/encode.h"

namespace tandem {

// Each instruction set has classes of its own.
namespace {

constexpr int kPageVectors = kPageTokens / kLanes;
constexpr int kPageQuads = kPageTokens / 4;
// With sums of 32 bits and 32 registers, the mix is an outer product for a whole tile. Otherwise it
// holds four quads of each query's weights in registers, beside its sums.
constexpr bool kMixesWholeTile = !kNarrowSums && kAttentionVectors > 2;
constexpr int kMixQueries = kMixesWholeTile ? kTileQueries : kAttentionVectors > 2 ? 3 : 1;
constexpr int kMixVectors = kAttentionVectors > 2 ? 4 : 8;

struct Int8Tile {
  const SpanQuery* queries;
  int begin;  // the keys that any of the queries sees
  int end;
  FoldFactors factors[kTileQueries];
  float block_scales[kTileQueries][kWeightBlocks];
  alignas(64) float scores[kTileQueries][kSpanTokens];
  // For each block, [quad of a page][page].
  alignas(64) std::uint32_t weights[kTileQueries][kWeightBlocks][kPageQuads][kQuadsInNarrowSum];

  int first_block() const { return begin / kWeightBlock; }
  int end_block() const { return divide_up(end, kWeightBlock); }
};

// Some lines of each page of the next job, which one pass over this job's pages fetches.
struct Lookahead {
  const std::byte* const* upcoming;
  int first;
  int end;

  [[gnu::always_inline]] void fetch(int page) const {
    for (int line = first; line < end; ++line)
      __builtin_prefetch(upcoming[2 * page] + line * kCacheLine, 0, 2);
  }
};

}  // namespace

static inline Floats load_scales(const std::byte* from) {
  return load_bf16(reinterpret_cast<const std::uint16_t*>(from));
}

// Adds the products of kScoreRun dimensions. `keys` points to the first of them.
template <int kQueries>
[[gnu::always_inline]] static inline void add_score_run(
    Ints (&dots)[kQueries][kAttentionVectors], const Int8Query* (&queries)[kQueries],
    std::ptrdiff_t run, const std::byte* (&keys)[kAttentionVectors]) {
  Ints sums[kQueries][kAttentionVectors];
  TANDEM_UNROLL
  for (int quad = 0; quad < kQuadsInNarrowSum; ++quad) {
    Words k[kAttentionVectors];
    TANDEM_UNROLL
    for (int v = 0; v < kAttentionVectors; ++v) k[v] = load_words(keys[v] + quad * kPageTokens * 4);
    TANDEM_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      const Words x = splat_word(&queries[q]->levels[run * kScoreRun + 4 * quad]);
      TANDEM_UNROLL
      for (int v = 0; v < kAttentionVectors; ++v) {
        if constexpr (kNarrowSums) {
          // The sum may wrap around, since its offset brings it back.
          const Ints sum =
              quad == 0 ? Ints(splat_word(queries[q]->narrow_offsets[run])) : sums[q][v];
          sums[q][v] = add_narrow(sum, k[v], x);
          if (quad + 1 == kQuadsInNarrowSum) dots[q][v] = finish_narrow(sums[q][v], dots[q][v]);
        } else {
          dots[q][v] = add_int8(dots[q][v], k[v], x);
        }
      }
    }
  }
}

// In whole strips. Lanes outside the tile's keys may hold anything.
template <int kQueries>
[[gnu::noinline]] static void score_int8_keys(const SpanJob& job, Int8Tile& tile, Lookahead ahead) {
  constexpr int kStrip = kAttentionVectors * kLanes;
  const Int8Head head{int8_head_size(job.key_size)};
  const Int8Query* queries[kQueries];
  TANDEM_UNROLL
  for (int q = 0; q < kQueries; ++q) queries[q] = tile.queries[q].rounded;
  for (int first = tile.begin / kStrip * kStrip; first < tile.end; first += kStrip) {
    const std::byte* const* pages = job.keys + first / kPageTokens;
    for (int page = 0; page < kStrip / kPageTokens; ++page) ahead.fetch(first / kPageTokens + page);
    Ints dots[kQueries][kAttentionVectors];
    TANDEM_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      TANDEM_UNROLL
      for (Ints& dot : dots[q])
        dot = kNarrowSums ? Ints{} : start_int8(Ints{} + queries[q]->offset);
    }
    for (std::ptrdiff_t run = 0; run < head.size / kScoreRun; ++run) {
      const std::byte* keys[kAttentionVectors];
      TANDEM_UNROLL
      for (int v = 0; v < kAttentionVectors; ++v) {
        keys[v] = pages[v / kPageVectors] + run * head.key_at(0, kScoreRun) +
                  head.key_at(v % kPageVectors * kLanes, 0);
      }
      add_score_run(dots, queries, run, keys);
    }
    TANDEM_UNROLL
    for (int v = 0; v < kAttentionVectors; ++v) {
      const Floats scales =
          load_scales(pages[v / kPageVectors] + head.key_scale_at(v % kPageVectors * kLanes));
      TANDEM_UNROLL
      for (int q = 0; q < kQueries; ++q) {
        store(&tile.scores[q][first + v * kLanes],
              to_floats(dots[q][v]) * scales * queries[q]->scale);
      }
    }
  }
}

static inline Floats rough_exp(Floats x) {
  x = max(x, splat(kLowestScore));
  const Floats shifted = fma(x, splat(kLog2E), splat(kRoundingShift));
  const Floats r = fma(x, splat(kLog2E), kRoundingShift - shifted);
  const Floats power = fma(fma(splat(kPowerSquare), r, splat(kPowerLinear)), r, splat(1));
  return as_floats(as_words(power) + (as_words(shifted) << 23));
}

// `x` for the tokens from `first` on that a query sees, and `rest` for the others.
template <bool kSeesAll>
[[gnu::always_inline]] static inline Floats where_seen(const SpanQuery& query, int first, Floats x,
                                                       float rest) {
  if constexpr (kSeesAll) return x;
  Ints tokens{};
  for (int lane = 0; lane < kLanes; ++lane) tokens[lane] = lane;
  tokens += first;
  return ((tokens >= query.begin) & (tokens < query.end)) ? x : splat(rest);
}

template <bool kSeesAll>
static inline float highest_score(const Int8Tile& tile, int q) {
  const SpanQuery query = tile.queries[q];
  Floats best[kQuadsInNarrowSum];
  for (Floats& each : best) each = splat(-kInfinity);
  for (int first = tile.first_block() * kWeightBlock; first < tile.end; first += kWeightBlock) {
    TANDEM_UNROLL
    for (int v = 0; v < kWeightBlock / kLanes; ++v) {
      const int token = first + v * kLanes;
      best[v % 4] = max(best[v % 4], where_seen<kSeesAll>(
                                         query, token, load(&tile.scores[q][token]), -kInfinity));
    }
  }
  return largest_lane(max(max(best[0], best[1]), max(best[2], best[3])));
}

// Turns a query's scores into weights that carry their values' scales. Each block's extent is left
// in the lanes of a vector.
template <bool kSeesAll>
static inline float weigh_scores(Int8Tile& tile, int q, float highest, const float* value_scales,
                                 Floats (&extents)[kWeightBlocks]) {
  const SpanQuery query = tile.queries[q];
  Floats sums[kSumVectors] = {};
  for (int block = tile.first_block(); block < tile.end_block(); ++block) {
    Floats slots[kPageVectors] = {};
    TANDEM_UNROLL
    for (int v = 0; v < kWeightBlock / kLanes; ++v) {
      const int token = block * kWeightBlock + v * kLanes;
      float* at = &tile.scores[q][token];
      const Floats weight = where_seen<kSeesAll>(query, token, rough_exp(load(at) - highest), 0);
      sums[v % kSumVectors] += weight;
      const Floats scaled =
          where_seen<kSeesAll>(query, token, weight * load(value_scales + token), 0);
      store(at, scaled);
      slots[v % kPageVectors] = v < kPageVectors ? scaled : slots[v % kPageVectors] + scaled;
    }
    TANDEM_UNROLL
    for (const Floats sum : slots) extents[block] = max(extents[block], sum + swap_neighbours(sum));
  }
  return total(sums);
}

// Stage by stage, so that the queries' chains of reductions and divisions overlap.
template <bool kSeesAll>
[[gnu::noinline]] static void round_weights(Int8Tile& tile, int queries,
                                            const float* value_scales) {
  float highest[kTileQueries];
  float inverses[kTileQueries][kWeightBlocks];
  for (int q = 0; q < queries; ++q) highest[q] = highest_score<kSeesAll>(tile, q);
  for (int q = 0; q < queries; ++q) {
    Floats lanes[kWeightBlocks];
    for (Floats& each : lanes) each = splat(kSmallestGroup);
    const float sum = weigh_scores<kSeesAll>(tile, q, highest[q], value_scales, lanes);
    const Floats extents =
        fold_each<kWeightBlocks>(lanes, [](Floats a, Floats b) { return max(a, b); });
    const Floats inverse = kLargestWeightSum / extents;
    const Floats scale = extents * (1 / kLargestWeightSum);
    __builtin_memcpy(inverses[q], &inverse, sizeof(inverses[q]));
    __builtin_memcpy(tile.block_scales[q], &scale, sizeof(inverses[q]));
    tile.factors[q] = fold_statistics(tile.queries[q].partial, highest[q], sum);
  }
  for (int q = 0; q < queries; ++q) {
    for (int block = tile.first_block(); block < tile.end_block(); ++block) {
      const Floats inverse = splat(inverses[q][block]);
      TANDEM_UNROLL
      for (int slot = 0; slot < kPageTokens; slot += kLanes) {
        const auto page = [&](int index) {
          return round_to_ints(
              load(&tile.scores[q][block * kWeightBlock + index * kPageTokens + slot]) * inverse);
        };
        const Words quads = narrow_to_quads(page(0), page(1), page(2), page(3));
        __builtin_memcpy(tile.weights[q][block][slot / 4], &quads, sizeof(quads));
      }
    }
  }
}

// These two add the products of one quad in each of a block's pages. `weight` gives a query's for a
// page.
template <int kQueries, int kVectors>
[[gnu::always_inline]] static inline void mix_by_page(Ints (&dots)[kQueries][kVectors],
                                                      const std::byte* (&values)[kQuadsInNarrowSum],
                                                      const auto& weight) {
  TANDEM_UNROLL
  for (int page = 0; page < kQuadsInNarrowSum; ++page) {
    Words held[kVectors];
    TANDEM_UNROLL
    for (int v = 0; v < kVectors; ++v) held[v] = load_words(values[page] + v * kLanes * 4);
    TANDEM_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      const Words passing = weight(q, page);
      TANDEM_UNROLL
      for (int v = 0; v < kVectors; ++v) dots[q][v] = add_unsigned(dots[q][v], passing, held[v]);
    }
  }
}

template <int kQueries, int kVectors>
[[gnu::always_inline]] static inline void mix_by_narrow_sum(
    Ints (&dots)[kQueries][kVectors], const std::byte* (&values)[kQuadsInNarrowSum],
    const auto& weight) {
  Words held[kQueries][kQuadsInNarrowSum];
  TANDEM_UNROLL
  for (int page = 0; page < kQuadsInNarrowSum; ++page) {
    TANDEM_UNROLL
    for (int q = 0; q < kQueries; ++q) held[q][page] = weight(q, page);
  }
  TANDEM_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    TANDEM_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      Ints sum = start_narrow(dots[q][v]);
      TANDEM_UNROLL
      for (int page = 0; page < kQuadsInNarrowSum; ++page)
        sum = add_unsigned(sum, held[q][page], load_words(values[page] + v * kLanes * 4));
      dots[q][v] = finish_narrow(sum, dots[q][v]);
    }
  }
}

// Mixes kVectors * kLanes dimensions from `first` on. Stale bytes meet a weight of zero.
template <int kQueries, int kVectors>
[[gnu::noinline]] static void mix_int8_values(const SpanJob& job, const Int8Tile& tile,
                                              int first_query, int first, Lookahead ahead) {
  const Int8Head head{int8_head_size(job.key_size)};
  Floats mixes[kQueries][kVectors];
  TANDEM_UNROLL
  for (auto& row : mixes) {
    TANDEM_UNROLL
    for (Floats& mix : row) mix = Floats{};
  }
  for (int block = tile.first_block(); block < tile.end_block(); ++block) {
    const std::byte* const* pages = job.keys + block * kQuadsInNarrowSum;
    Ints dots[kQueries][kVectors] = {};
#pragma GCC unroll 1
    for (int quad = 0; quad < kPageQuads; ++quad) {
      ahead.fetch(block * kQuadsInNarrowSum + quad);
      const std::byte* values[kQuadsInNarrowSum];
      TANDEM_UNROLL
      for (int page = 0; page < kQuadsInNarrowSum; ++page)
        values[page] = pages[page] + head.value_at(0, first) + quad * head.size * 4;
      const auto weight = [&](int q, int page) {
        return splat_word(&tile.weights[first_query + q][block][quad][page]);
      };
      if constexpr (kMixesWholeTile) {
        mix_by_page(dots, values, weight);
      } else {
        mix_by_narrow_sum(dots, values, weight);
      }
    }
    TANDEM_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      const Floats scale = splat(tile.block_scales[first_query + q][block]);
      TANDEM_UNROLL
      for (int v = 0; v < kVectors; ++v)
        mixes[q][v] = fma(to_floats(dots[q][v]), scale, mixes[q][v]);
    }
  }
  for (int q = 0; q < kQueries; ++q) {
    const FoldFactors factors = tile.factors[first_query + q];
    float* out = output_of(tile.queries[first_query + q].partial) + first;
    TANDEM_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if (first + v * kLanes >= job.value_size) continue;
      float* at = out + v * kLanes;
      store(at, fma(mixes[q][v], splat(factors.added), load(at) * factors.kept));
    }
  }
}

// In strips of kMixVectors, and then of a group.
template <int kQueries>
static inline void mix_int8_strips(const SpanJob& job, const Int8Tile& tile, int first_query,
                                   Lookahead ahead) {
  constexpr int kWide = kMixVectors * kLanes;
  constexpr int kNarrow = kWide < kGroup ? kWide : kGroup;
  for (int first = 0; first < job.value_size; ahead.first = ahead.end) {
    const bool wide = first + kWide <= int8_head_size(job.value_size);
    wide ? mix_int8_values<kQueries, kMixVectors>(job, tile, first_query, first, ahead)
         : mix_int8_values<kQueries, kNarrow / kLanes>(job, tile, first_query, first, ahead);
    first += wide ? kWide : kNarrow;
  }
}

static inline void attend_int8(const SpanJob& job) {
  const Int8Head head{int8_head_size(job.key_size)};
  alignas(kCacheLine) float value_scales[kSpanTokens];
  for (int token = 0; token < kSpanTokens; token += kLanes) {
    store(value_scales + token,
          load_scales(job.keys[token / kPageTokens] + head.value_scale_at(token % kPageTokens)));
  }
  // Each query's two passes fetch a share of the next job, so that memory is never left idle.
  const int lines = head.bytes() / kCacheLine;
  const int share = divide_up(lines, 2 * job.query_count);
  Lookahead ahead{job.upcoming, 0, 0};
  const auto look_ahead = [&](int queries) {
    return ahead = {job.upcoming, ahead.end, smaller(lines, ahead.end + queries * share)};
  };

  Int8Tile tile;
  for (int first = 0; first < job.query_count; first += kTileQueries) {
    const int count = smaller(kTileQueries, job.query_count - first);
    tile.queries = job.queries + first;
    tile.begin = kSpanTokens;
    tile.end = 0;
    int least_seen = kSpanTokens;
    for (int q = 0; q < count; ++q) {
      tile.begin = smaller(tile.begin, tile.queries[q].begin);
      tile.end = larger(tile.end, tile.queries[q].end);
      least_seen = smaller(least_seen, tile.queries[q].end - tile.queries[q].begin);
    }
    with_count<kTileQueries>(count, [&](auto queries) {
      score_int8_keys<decltype(queries)::value>(job, tile, look_ahead(count));
    });
    for (int q = 0; q < count; ++q) add_bias(tile.queries[q], tile.scores[q]);
    least_seen == kSpanTokens ? round_weights<true>(tile, count, value_scales)
                              : round_weights<false>(tile, count, value_scales);
    for (int q = 0; q < count; q += kMixQueries) {
      with_count<kMixQueries>(count - q, [&](auto queries) {
        constexpr int kQueries = decltype(queries)::value;
        mix_int8_strips<kQueries>(job, tile, q, look_ahead(kQueries));
      });
    }
  }
}

}  // namespace tandem
