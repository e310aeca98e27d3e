// Paged attention: a block's way from its queries, through its spans, to its outputs.

#include <utility>

#include "backends/cuda/kernels/attention_int8.h"
#include "backends/cuda/kernels/attention_span.h"
#include "backends/cuda/kernels/encode.h"

namespace tandem::cuda {
namespace {

// Calls body(query, dimension). A warp takes a query, or a part of one where they are few.
template <typename Body>
DEVICE void for_each_value(const AttentionBlock& block, int size, const Body& body) {
  const int pieces = divide_up(size, kWarp);
  for (int piece = warp_index(); piece < block.count() * pieces; piece += block_warps()) {
    const int dimension = piece % pieces * kWarp + lane_index();
    if (dimension < size) body(piece / pieces, dimension);
  }
}

DEVICE const float* stored_query(const AttentionBlock& block, int query) {
  return block.job.queries[block.item.first_row + block.row_of(query)] +
         block.head_of(query) * block.job.query_stride;
}

DEVICE void prefetch_first_span(const AttentionBlock& block) {
  constexpr int kLine = 128;
  constexpr int kSharers = kRowThreads / kSpanPages;
  const int index = block.item.first_span * kSpanPages + thread_index() / kSharers;
  if (index * kPageTokens >= block.end_key(block.item.rows - 1)) return;
  const std::byte* page = block.page(index);
  for (int at = thread_index() % kSharers * kLine; at < block.job.cache.head_bytes;
       at += kSharers * kLine) {
    prefetch(page + at);
  }
}

DEVICE void load_queries(const AttentionBlock& block) {
  constexpr int kBatch = 4;
  const int size = block.job.cache.head_size;
  ROLLED for (int query = warp_index(); query < block.count(); query += block_warps()) {
    const float* from = stored_query(block, query);
    for (int first = lane_index(); first < block.room.query_stride; first += kBatch * kWarp) {
      float values[kBatch];
      UNROLL for (int i = 0; i < kBatch; ++i) {
        values[i] = first + i * kWarp < size ? from[first + i * kWarp] : 0;
      }
      UNROLL for (int i = 0; i < kBatch; ++i) {
        if (first + i * kWarp < block.room.query_stride) {
          block.query(query)[first + i * kWarp] = values[i];
        }
      }
    }
  }
}

// Where a query has its partial, if its block's first row has `first_slot`.
DEVICE float* partial_of(const AttentionBlock& block, int first_slot, int query) {
  const AttentionJob& job = block.job;
  const std::size_t slot = first_slot + block.row_of(query);
  return job.partials + (slot * job.query_heads + block.head_of(query)) * job.partial_floats();
}

DEVICE void store_partials(const AttentionBlock& block, int first_slot) {
  const int size = block.job.value_size;
  for_each_value(block, size, [&](int query, int dimension) {
    float* own = partial_of(block, first_slot, query);
    own[dimension] = block.output(query)[dimension];
    if (dimension > 0) return;
    own[size] = block.statistics(query).max;
    own[size + 1] = block.statistics(query).sum;
  });
}

// Folds the partials of all of the item's parts, in order.
DEVICE void fold_parts(const AttentionBlock& block) {
  const AttentionJob& job = block.job;
  const AttentionItem& item = block.item;
  const int size = job.value_size;
  const std::size_t part_floats =
      std::size_t{1} * item.rows * job.query_heads * job.partial_floats();
  for_each_value(block, size, [&](int query, int dimension) {
    constexpr int kBatch = 8;  // parts whose loads are in flight together
    const float* partials = partial_of(block, item.first_slot, query);
    Statistics whole{-kInfinity};
    float out = -0.0F;  // which leaves the first part as it is, even a negative zero
    ROLLED for (int first = 0; first < item.parts; first += kBatch) {
      float loaded[kBatch][3];
      UNROLL for (int i = 0; i < kBatch; ++i) {
        const float* from = partials + min(first + i, item.parts - 1) * part_floats;
        loaded[i][0] = __ldcg(from + size);
        loaded[i][1] = __ldcg(from + size + 1);
        loaded[i][2] = __ldcg(from + dimension);
      }
      UNROLL for (int i = 0; i < kBatch; ++i) {
        if (first + i >= item.parts) continue;
        fold(whole, loaded[i][0], loaded[i][1]);
        out = fmaf(loaded[i][2], whole.added, out * whole.kept);
      }
    }
    block.output(query)[dimension] = out;
    if (dimension == 0) block.statistics(query) = whole;
  });
  __syncthreads();
}

// Leaves this span's partials for the block that ends last, which folds them all and returns true.
DEVICE bool join_parts(const AttentionBlock& block) {
  const AttentionJob& job = block.job;
  const AttentionItem& item = block.item;
  store_partials(block, item.first_slot + item.part * item.rows);

  int& arrived = *shared_array<int>(AttentionRoom::kArrived);
  __syncthreads();
  if (thread_index() == 0) {
    int* counter = job.arrivals + item.first_slot * job.query_heads + block.first_head;
    __threadfence();
    arrived = atomicAdd(counter, 1) + 1;
    __threadfence();
    if (arrived == item.parts) *counter = 0;
  }
  __syncthreads();
  if (arrived != item.parts) return false;
  fold_parts(block);
  return true;
}

DEVICE void store_outputs(const AttentionBlock& block) {
  const AttentionJob& job = block.job;
  const int size = job.value_size;
  const auto finished = [&](int query, int dimension) {
    const int row = block.item.first_row + block.row_of(query);
    const int head = block.head_of(query);
    Statistics whole = block.statistics(query);
    whole.kept = 1;
    if (job.sinks.data != nullptr) fold(whole, job.sinks[row][head], 1);
    float x = scaled(block.output(query)[dimension], whole.kept / whole.sum);
    if (job.gates.data != nullptr) x = sigmoid_gated(x, job.gates[row][head * size + dimension]);
    return job.gated ? sigmoid_gated(x, stored_query(block, query)[size + dimension]) : x;
  };
  if (job.out.data != nullptr) {
    return for_each_value(block, size, [&](int query, int dimension) {
      job.out[block.item.first_row + block.row_of(query)][block.head_of(query) * size + dimension] =
          finished(query, dimension);
    });
  }
  const int groups = divide_up(size, kGroup);
  encode_groups(
      job.encoded, 0, block.count() * groups,
      [&](int item) {
        return GroupPlace{block.item.first_row + block.row_of(item / groups),
                          block.head_of(item / groups) * groups + item % groups};
      },
      [&](const GroupPlace& place, int element) {
        const int head = place.group / groups;
        const int query =
            (place.row - block.item.first_row) * job.block_heads + head - block.first_head;
        const int dimension = (place.group - head * groups) * kGroup + element;
        return dimension < size ? finished(query, dimension) : 0;
      });
}

template <int kTile>
constexpr int kAttentionBlocks = kAttentionTiles[kTile].blocks;

template <typename Span, int kTile>
__global__ void __launch_bounds__(kRowThreads, kAttentionBlocks<kTile>)
    attention(const __grid_constant__ AttentionJob job) {
  admit_next_kernel();
  const AttentionBlock block{job,
                             job.items[block_index().x],
                             {job.block_queries, query_floats(job.cache), job.value_size},
                             block_index().y * job.block_heads};
  if (block.item.rows == 0) return wait_for_earlier_kernels();
  prefetch_first_span(block);
  if (thread_index() < block.count()) block.statistics(thread_index()) = {-kInfinity};
  for (int i = thread_index(); i < block.count() * job.value_size; i += kRowThreads) {
    block.output(0)[i] = 0;
  }
  wait_for_earlier_kernels();

  load_queries(block);
  Span::prepare_queries(block);
  ROLLED for (int span = block.item.first_span; span < block.item.end_span; ++span) {
    Span(block, span).run();
  }
  if (block.item.parts > 1 && !join_parts(block)) return;
  job.leaves_partials ? store_partials(block, block.item.first_row) : store_outputs(block);
}

__global__ void __launch_bounds__(kRowThreads)
    finish_attention(const __grid_constant__ FinishAttentionJob finish) {
  take_turn();
  const AttentionJob& job = finish.attention;
  const AttentionBlock block{job,
                             job.items[block_index().x],
                             {job.block_queries, 0, job.value_size},
                             block_index().y * job.block_heads};
  fold_parts(block);
  store_outputs(block);
}

template <int... kTiles>
void add_attention_tiles(Catalog& catalog, std::integer_sequence<int, kTiles...> /*all*/) {
  (add_kernel<attention<SpanAttention<std::uint32_t, kTiles>, kTiles>>(
       catalog, attention_variant(kTiles, CacheType::kF32)),
   ...);
  (add_kernel<attention<SpanAttention<std::uint16_t, kTiles>, kTiles>>(
       catalog, attention_variant(kTiles, CacheType::kF16)),
   ...);
  // Tensor cores have one tile.
  (add_kernel<attention<Int8SpanAttention, 0>>(catalog,
                                               attention_variant(kTiles, CacheType::kInt8)),
   ...);
}

}  // namespace

void add_attention_kernels(Catalog& catalog) {
  add_attention_tiles(catalog, std::make_integer_sequence<int, kAttentionTiles.size()>());
  add_kernel<finish_attention>(catalog);
}

}  // namespace tandem::cuda
