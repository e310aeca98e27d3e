// Kernels that rotate keys and queries, and that write the paged cache.

#include "backends/cuda/kernels/quantize_head.h"

namespace tandem::cuda {
namespace {

DEVICE void store_entry(const Cache& cache, std::byte* head, int index, float x) {
  if (cache.type == CacheType::kF32) {
    reinterpret_cast<float*>(head)[index] = x;
  } else {
    reinterpret_cast<std::uint16_t*>(head)[index] = saturate_to_f16(x);
  }
}

DEVICE void copy_entry(const Cache& cache, std::byte* to, int to_index, const std::byte* from,
                       int from_index) {
  if (cache.is_int8()) {
    to[to_index] = from[from_index];
  } else if (cache.type == CacheType::kF32) {
    reinterpret_cast<std::uint32_t*>(to)[to_index] =
        reinterpret_cast<const std::uint32_t*>(from)[from_index];
  } else {
    reinterpret_cast<std::uint16_t*>(to)[to_index] =
        reinterpret_cast<const std::uint16_t*>(from)[from_index];
  }
}

DEVICE int entry_index(const Cache& cache, int slot, int entry) {
  if (cache.is_int8()) return cache.int8_head().token_byte_at(slot, entry);
  return entry < cache.head_size ? key_index(slot, entry)
                                 : value_index(slot, entry - cache.head_size, cache.head_size);
}

// For a whole warp.
DEVICE void store_int8(const Cache& cache, std::byte* head, int slot, float* x, bool is_value) {
  const Int8Head layout = cache.int8_head();
  const std::uint16_t scale =
      quantize_head(x, cache.head_size, is_value ? HeadPart::kValue : HeadPart::kKey,
                    [&](int i, std::uint8_t level) {
                      head[is_value ? layout.value_at(slot, i) : layout.key_at(slot, i)] =
                          static_cast<std::byte>(is_value ? level : level ^ 0x80);
                    });
  if (lane_index() > 0) return;
  const int at = is_value ? layout.value_scale_at(slot) : layout.key_scale_at(slot);
  *reinterpret_cast<std::uint16_t*>(head + at) = scale;
}

struct Turned {
  float first;
  float second;
};

DEVICE Turned turn(float first, float second, const float* angles, int pair, int pairs) {
  const float cos = angles[pair];
  const float sin = angles[pairs + pair];
  return {first * cos - second * sin, second * cos + first * sin};
}

DEVICE Turned turn(const float* x, const LatentRope& rope, int row, int pair) {
  return turn(x[rope.interleaved ? 2 * pair : pair],
              x[rope.interleaved ? 2 * pair + 1 : pair + rope.pairs], rope.angles[row], pair,
              rope.pairs);
}

// A warp takes a head. They count through queries, keys and values.
__global__ void __launch_bounds__(kRowThreads) rotate(const RotateJob job) {
  const Cache& cache = job.cache;
  const int row = block_index().x;
  const TokenPlace place = job.places[row];
  take_turn();
  const int head = block_index().y * block_warps() + warp_index();
  const int cached = head - job.query_heads;
  if (cached >= 2 * cache.heads) return;
  const bool is_query = cached < 0;
  const bool is_value = cached >= cache.heads;
  const int size = cache.head_size;
  float* x = job.projected[row] +
             (is_query ? head * job.query_stride
                       : job.query_heads * job.query_stride + cached % job.projected_heads * size);
  std::byte* stored = cache.head(place.page, is_value ? cached - cache.heads : max(cached, 0));
  // In int8, a head waits in shared memory until its scale is known.
  float* waiting = shared_array<float>() + warp_index() * cache.int8_head().size;
  const auto store = [&](int i, float value) {
    if (is_query) {
      x[i] = value;
    } else if (cache.is_int8()) {
      waiting[i] = value;
    } else {
      store_entry(cache, stored, entry_index(cache, place.slot, is_value ? size + i : i), value);
    }
  };

  const NormWeights norm = is_query ? job.query_norm : job.key_norm;
  const Normalized normalized(x, size, is_value ? job.value_norm : norm);
  const int pairs = is_value ? 0 : job.pairs;
  // Two at a time, so that the loads of a usual head are all in flight together.
  for (int first = lane_index(); first < pairs; first += 2 * kWarp) {
    Turned turned[2];
    UNROLL for (int i = 0; i < 2; ++i) {
      const int pair = first + i * kWarp < pairs ? first + i * kWarp : first;
      turned[i] = turn(normalized[pair], normalized[pair + pairs], job.angles[row], pair, pairs);
    }
    UNROLL for (int i = 0; i < 2; ++i) {
      if (first + i * kWarp >= pairs) continue;
      store(first + i * kWarp, turned[i].first);
      store(first + i * kWarp + pairs, turned[i].second);
    }
  }
  for (int first = 2 * pairs + lane_index(); first < size; first += 4 * kWarp) {
    float values[4];
    UNROLL for (int i = 0; i < 4; ++i) {
      values[i] = normalized[first + i * kWarp < size ? first + i * kWarp : first];
    }
    UNROLL for (int i = 0; i < 4; ++i) {
      if (first + i * kWarp < size) store(first + i * kWarp, values[i]);
    }
  }
  if (cache.is_int8() && !is_query) store_int8(cache, stored, place.slot, waiting, is_value);
}

// Unlike the two below, it leaves interleaved pairs adjacent.
__global__ void __launch_bounds__(kRowThreads) rotate_heads(const RotateHeadsJob job) {
  take_turn();
  const int row = block_index().x;
  const int index = block_index().y * kRowThreads + thread_index();
  const int head = index / job.rope.pairs;
  const int pair = index % job.rope.pairs;
  if (head >= job.heads) return;
  float* x = job.x[row] + head * job.head_size;
  const Turned turned = turn(x, job.rope, row, pair);
  x[job.rope.interleaved ? 2 * pair : pair] = turned.first;
  x[job.rope.interleaved ? 2 * pair + 1 : pair + job.rope.pairs] = turned.second;
}

__global__ void __launch_bounds__(kRowThreads) store_latents(const StoreLatentsJob job) {
  take_turn();
  const int row = block_index().x;
  const TokenPlace place = job.places[row];
  const auto store = [&](int i, float value) {
    store_entry(job.cache, job.cache.head(place.page, 0), key_index(place.slot, i), value);
  };
  const Normalized normalized(job.latents[row], job.rank, job.norm);
  for (int i = thread_index(); i < job.rank; i += kRowThreads) store(i, normalized[i]);
  for (int pair = thread_index(); pair < job.rope.pairs; pair += kRowThreads) {
    const Turned turned = turn(job.latents[row] + job.rank, job.rope, row, pair);
    store(job.rank + pair, turned.first);
    store(job.rank + job.rope.pairs + pair, turned.second);
  }
}

__global__ void __launch_bounds__(kRowThreads) rotate_queries(const RotateQueriesJob job) {
  take_turn();
  const int row = block_index().x;
  const int index = block_index().y * kRowThreads + thread_index();
  const int head = index / job.rope.pairs;
  const int pair = index % job.rope.pairs;
  if (head >= job.heads) return;
  const Turned turned = turn(job.queries[row] + head * job.query_size, job.rope, row, pair);
  float* out = job.absorbed[row] + head * job.absorbed_size;
  out[pair] = turned.first;
  out[pair + job.rope.pairs] = turned.second;
}

// A thread keeps to one entry of one slot, so it sees what the forks before have written there.
__global__ void __launch_bounds__(kRowThreads) copy_pages(const CopyPagesJob job) {
  take_turn();
  const Cache& cache = job.cache;
  const int index = block_index().y * kRowThreads + thread_index();
  const int slot = index % kPageTokens;
  if (index / kPageTokens >= cache.entries()) return;
  const int at = entry_index(cache, slot, index / kPageTokens);
  for (int i = 0; i < job.count; ++i) {
    const PageCopy fork = job.forks[i];
    if (slot >= fork.tokens) continue;
    copy_entry(cache, cache.head(fork.to, block_index().x), at,
               cache.head(fork.from, block_index().x), at);
  }
}

__global__ void __launch_bounds__(kRowThreads) move_tokens(const MoveTokensJob job) {
  take_turn();
  const Cache& cache = job.cache;
  const TokenPlace place = job.places[block_index().x];
  const int entries = cache.entries();
  const int entry_bytes = cache.is_int8() ? 1 : cache.type == CacheType::kF32 ? 4 : 2;
  const std::size_t token_bytes = cache.heads * entries * entry_bytes;
  std::byte* token = job.tokens + block_index().x * token_bytes;
  for (int i = thread_index(); i < cache.heads * entries; i += block_threads()) {
    std::byte* head = cache.head(place.page, i / entries);
    const int at = entry_index(cache, place.slot, i % entries);
    job.exports ? copy_entry(cache, token, i, head, at) : copy_entry(cache, head, at, token, i);
  }
}

}  // namespace

void add_cache_kernels(Catalog& catalog) {
  add_kernel<rotate>(catalog);
  add_kernel<rotate_heads>(catalog);
  add_kernel<store_latents>(catalog);
  add_kernel<rotate_queries>(catalog);
  add_kernel<copy_pages>(catalog);
  add_kernel<move_tokens>(catalog);
}

}  // namespace tandem::cuda
