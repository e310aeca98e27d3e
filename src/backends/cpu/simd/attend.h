#pragma once

// A tile of queries over one span: scores with a lane for each key, softmax, then the mix of values
// with a lane for each dimension.

#include "backends/cpu/simd/rows.h"
#include "backends/cpu/simd/vector.h"
#include "ops/kernel_table.h"
#include "ops/scalar/elementwise.h"

namespace tandem {

constexpr int kTileQueries = 6;

struct QueryTile {
  const SpanQuery* queries;
  int begin;  // the keys that any of the queries sees
  int end;
  FoldFactors factors[kTileQueries];
  alignas(64) float scores[kTileQueries][kSpanTokens];
};

// Enough sums to hide an FMA's latency, even for a few queries.
static consteval int strip_vectors(int queries) {
  return queries <= kTileQueries / 2 && kAttentionVectors < 4 ? 4 : kAttentionVectors;
}

// sums[q][v] += factor(q) * entries(v). The shorter side stays in registers.
template <int kQueries, int kVectors>
[[gnu::always_inline]] static inline void add_outer_product(Floats (&sums)[kQueries][kVectors],
                                                            const auto& factor,
                                                            const auto& entries) {
  constexpr bool kHoldsQueries = kQueries < kVectors;
  constexpr int kHeld = kHoldsQueries ? kQueries : kVectors;
  Floats held[kHeld];
  TANDEM_UNROLL
  for (int i = 0; i < kHeld; ++i) held[i] = kHoldsQueries ? splat(factor(i)) : entries(i);
  TANDEM_UNROLL
  for (int j = 0; j < kQueries * kVectors / kHeld; ++j) {
    const Floats passing = kHoldsQueries ? entries(j) : splat(factor(j));
    TANDEM_UNROLL
    for (int i = 0; i < kHeld; ++i) {
      Floats& sum = kHoldsQueries ? sums[i][j] : sums[j][i];
      sum = fma(held[i], passing, sum);
    }
  }
}

// Scores kVectors * kLanes keys from `first` on. Lanes outside the tile's keys may hold anything.
template <typename Stored, int kQueries, int kVectors>
[[gnu::noinline]] static void score_keys(const SpanJob& job, QueryTile& tile, int first) {
  const Stored* keys[kVectors];
  Floats dots[kQueries][kVectors];
  TANDEM_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const int token = first + v * kLanes;
    keys[v] = reinterpret_cast<const Stored*>(job.keys[token / kPageTokens]) + token % kPageTokens;
    TANDEM_UNROLL
    for (int q = 0; q < kQueries; ++q) dots[q][v] = Floats{};
  }
  constexpr int kPages = divide_up(kVectors * kLanes, kPageTokens);
  const Stored* upcoming[kPages];
  TANDEM_UNROLL
  for (int page = 0; page < kPages; ++page) {
    upcoming[page] = reinterpret_cast<const Stored*>(job.upcoming[first / kPageTokens + page]);
  }
  const std::ptrdiff_t size = job.key_size;
  for (std::ptrdiff_t i = 0; i < size; ++i) {
    TANDEM_UNROLL
    for (int page = 0; page < kPages; ++page)
      __builtin_prefetch(upcoming[page] + i * kPageTokens, 0, 2);
    add_outer_product(
        dots, [&](int q) { return tile.queries[q].values[i]; },
        [&](int v) { return load(keys[v] + i * kPageTokens); });
  }
  const float factor = job.scale;
  TANDEM_UNROLL
  for (int q = 0; q < kQueries; ++q) {
    TANDEM_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      store(&tile.scores[q][first + v * kLanes], dots[q][v] * factor);
    }
  }
}

static inline void add_bias(const SpanQuery& query, float* scores) {
  if (query.bias == nullptr) return;
  const int from = larger(query.begin, query.biased_from);
  add_scaled(scores + from, query.bias + (from - query.biased_from), 1, query.end - from);
}

// Turns a query's scores into weights, which are zero for the keys that it does not see.
static inline void weigh_keys(QueryTile& tile, int q) {
  const SpanQuery& query = tile.queries[q];
  const int first = tile.begin / kSumLanes * kSumLanes;
  const int last = round_up(tile.end, kSumLanes);
  float* scores = tile.scores[q];
  add_bias(query, scores);
  Ints lanes{};
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane;
  Floats best = splat(-kInfinity);
  for (int token = first; token < last; token += kLanes) {
    Floats values = load(scores + token);
    if (token < query.begin || token + kLanes > query.end) {
      const Ints tokens = lanes + token;
      values = ((tokens >= query.begin) & (tokens < query.end)) ? values : splat(-kInfinity);
      store(scores + token, values);
    }
    best = max(values, best);
  }
  const float highest = largest_lane(best);
  const float sum = exp_sum(scores + first, last - first, highest, 1, scores + first);
  tile.factors[q] = fold_statistics(query.partial, highest, sum);
}

// Mixes kVectors * kLanes dimensions from `first` on. It reads only tokens that a query of the tile
// sees, so stale bytes never meet a zero weight.
template <typename Stored, int kQueries, int kVectors>
[[gnu::noinline]] static void mix_values(const SpanJob& job, const QueryTile& tile, int first) {
  const std::ptrdiff_t stride = padded_head_size(job.key_size);
  Floats mixes[kQueries][kVectors];
  TANDEM_UNROLL
  for (int q = 0; q < kQueries; ++q) {
    TANDEM_UNROLL
    for (int v = 0; v < kVectors; ++v) mixes[q][v] = Floats{};
  }
  // Scoring has fetched a run for each page. The passes over the values go on from there, in order.
  constexpr int kWidth = kVectors * kLanes;
  const int pages = divide_up(tile.end, kPageTokens);
  int run = pages + first * pages / stride;
  int fetched = first * pages % stride;
  for (int token = tile.begin; token < tile.end;) {
    const int page = token / kPageTokens;
    const int page_end = smaller(tile.end, (page + 1) * kPageTokens);
    const Stored* values =
        reinterpret_cast<const Stored*>(job.values[page]) + token % kPageTokens * stride + first;
    const Stored* upcoming =
        reinterpret_cast<const Stored*>(job.upcoming[run]) + fetched * kPageTokens;
    fetched += kWidth;
    if (fetched >= stride) {
      fetched = 0;
      run += run < 2 * kSpanPages - 1 ? 1 : 0;
    }
    for (; token < page_end; ++token, values += stride, upcoming += kWidth) {
      TANDEM_UNROLL
      for (std::size_t i = 0; i < kWidth; i += kCacheLine / sizeof(Stored))
        __builtin_prefetch(upcoming + i, 0, 2);
      add_outer_product(
          mixes, [&](int q) { return tile.scores[q][token]; },
          [&](int v) { return load(values + v * kLanes); });
    }
  }
  TANDEM_UNROLL
  for (int q = 0; q < kQueries; ++q) {
    const FoldFactors factors = tile.factors[q];
    float* out = output_of(tile.queries[q].partial) + first;
    TANDEM_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      float* at = out + v * kLanes;
      store(at, fma(mixes[q][v], splat(factors.added), load(at) * factors.kept));
    }
  }
}

// Calls body(Count<vectors>, first lane) to cover the lanes in [begin, end).
template <int kQueries, typename Body>
static inline void for_each_strip(int begin, int end, const Body& body) {
  constexpr int kVectors = strip_vectors(kQueries);
  for (int first = begin / kLanes * kLanes; first < end; first += kVectors * kLanes) {
    with_count<kVectors>(divide_up(end - first, kLanes),
                         [&](auto vectors) { body(vectors, first); });
  }
}

template <typename Stored, int kQueries>
static void attend_tile(const SpanJob& job, const SpanQuery* queries) {
  QueryTile tile;
  tile.queries = queries;
  tile.begin = kSpanTokens;
  tile.end = 0;
  for (int q = 0; q < kQueries; ++q) {
    tile.begin = smaller(tile.begin, queries[q].begin);
    tile.end = larger(tile.end, queries[q].end);
  }
  for_each_strip<kQueries>(tile.begin, tile.end, [&](auto vectors, int first) {
    score_keys<Stored, kQueries, decltype(vectors)::value>(job, tile, first);
  });
  for (int q = 0; q < kQueries; ++q) weigh_keys(tile, q);
  for_each_strip<kQueries>(0, job.value_size, [&](auto vectors, int first) {
    mix_values<Stored, kQueries, decltype(vectors)::value>(job, tile, first);
  });
}

template <typename Stored>
static void attend(const SpanJob& job) {
  for (int first = 0; first < job.query_count; first += kTileQueries) {
    with_count<kTileQueries>(job.query_count - first, [&](auto queries) {
      attend_tile<Stored, decltype(queries)::value>(job, job.queries + first);
    });
  }
}

template <typename Stored>
static void score_index(const SpanJob& job, const float* weights, float* scores) {
  const int end = job.queries[0].end;
  for (int token = 0; token < end; token += kLanes) store(scores + token, Floats{});
  QueryTile tile;
  for (int first = 0; first < job.query_count; first += kTileQueries) {
    tile.queries = job.queries + first;
    with_count<kTileQueries>(job.query_count - first, [&](auto queries) {
      constexpr int kQueries = decltype(queries)::value;
      for_each_strip<kQueries>(0, end, [&](auto vectors, int token) {
        score_keys<Stored, kQueries, decltype(vectors)::value>(job, tile, token);
      });
      for (int token = 0; token < end; token += kLanes) {
        Floats sum = load(scores + token);
        for (int q = 0; q < kQueries; ++q) {
          const Floats score = load(&tile.scores[q][token]);
          sum = fma(score > 0 ? score : Floats{}, splat(weights[first + q]), sum);
        }
        store(scores + token, sum);
      }
    });
  }
}

}  // namespace tandem
