#pragma once

#include "backends/cuda/jobs.h"
#include "backends/cuda/tiles.h"

namespace tandem::cuda {

// A query's max and sum so far, and the factors of the latest fold.
struct alignas(16) Statistics {
  float max;
  float sum;
  float kept;
  float added;
};

// In int8, a query is padded and has a scale.
constexpr int query_floats(const Cache& cache) {
  return cache.is_int8() ? cache.int8_head().size + 1 : cache.head_size;
}

// Where the parts of an attention block's shared memory start, in bytes. The first has the
// addresses of a span's pages, and a count of the blocks that have ended.
struct AttentionRoom {
  static constexpr int kArrived = kSpanPages * 8;
  static constexpr int kStatistics = kArrived + 16;

  constexpr AttentionRoom(int block_queries, int query_size, int value_size)
      : query_stride(round_up(query_size, kChunk)),
        queries(kStatistics + block_queries * static_cast<int>(sizeof(Statistics))),
        scores(queries + block_queries * query_stride * 4),
        outputs(scores + block_queries * AttentionTile::kScoreStride * 4),
        bytes(outputs + block_queries * value_size * 4) {}

  int query_stride;
  int queries;
  int scores;
  int outputs;
  int bytes;
};

}  // namespace tandem::cuda
