#include "backends/cpu/host_cache.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "backends/cpu/int8_tokens.h"
#include "ops/kernel_table.h"

namespace tandem {
namespace {

void round_all(const KernelTable& /*kernels*/, const float* x, int count, float* out) {
  std::copy_n(x, count, out);
}

void round_all(const KernelTable& kernels, const float* x, int count, std::uint16_t* out) {
  kernels.to_f16(x, count, out);
}

// Calls body(the head's part of the page), as a pointer to the cache's type.
template <typename Body>
void with_head(const HostCache& cache, PageId page, int index, const Body& body) {
  std::byte* head = cache.head(page, index);
  if (cache.type == CacheType::kF32) return body(reinterpret_cast<float*>(head));
  body(reinterpret_cast<std::uint16_t*>(head));
}

// Calls visit(stored, offset, bytes) for each run of a token's entries.
template <typename Visit>
void for_each_entry(const HostCache& cache, const RowPlace& place, const Visit& visit) {
  const int size = cache.shape.head_size;
  const int key_size = cache.shape.latent_size > 0 ? 0 : size;
  const int slot = place.position % kPageTokens;
  for (int index = 0; index < cache.shape.cache_heads; ++index) {
    with_head(cache, place.pages[place.position / kPageTokens], index, [&](auto* keys) {
      constexpr std::size_t kBytes = sizeof(*keys);
      const int first = index * (key_size + size);
      for (int i = 0; i < key_size; ++i) {
        visit(keys + i * kPageTokens + slot, (first + i) * kBytes, kBytes);
      }
      visit(keys + key_size * kPageTokens + slot * padded_head_size(size),
            (first + key_size) * kBytes, size * kBytes);
    });
  }
}

// Vectors that every processor has.
using Singles = std::uint32_t __attribute__((vector_size(16)));
using Halves = std::uint16_t __attribute__((vector_size(16)));

std::array<Singles, 2> zip(Singles a, Singles b) {
  return {__builtin_shufflevector(a, b, 0, 4, 1, 5), __builtin_shufflevector(a, b, 2, 6, 3, 7)};
}

std::array<Halves, 2> zip(Halves a, Halves b) {
  return {__builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11),
          __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15)};
}

// Zipping a square's upper rows with its lower ones, log2(side) times, transposes it.
template <typename Stored>
void transpose(const std::byte* in, std::size_t in_stride, int rows, int columns, std::byte* out,
               std::size_t out_stride) {
  using Vector = std::conditional_t<sizeof(Stored) == 4, Singles, Halves>;
  constexpr int kSide = sizeof(Vector) / sizeof(Stored);
  for (int row = 0; row < rows; row += kSide) {
    for (int column = 0; column < columns; column += kSide) {
      Vector square[kSide];
      for (int i = 0; i < kSide; ++i) {
        std::memcpy(&square[i], in + (row + i) * in_stride + column * sizeof(Stored),
                    sizeof(Vector));
      }
      for (int round = 1; round < kSide; round *= 2) {
        std::array<Vector, 2> zipped[kSide / 2];
        for (int i = 0; i < kSide / 2; ++i) zipped[i] = zip(square[i], square[i + kSide / 2]);
        for (int i = 0; i < kSide; ++i) square[i] = zipped[i / 2][i % 2];
      }
      for (int i = 0; i < kSide; ++i) {
        std::memcpy(out + (column + i) * out_stride + row * sizeof(Stored), &square[i],
                    sizeof(Vector));
      }
    }
  }
}

// Both counts are multiples of 8.
void transpose(CacheType type, auto... arguments) {
  type == CacheType::kF32 ? transpose<float>(arguments...) : transpose<std::uint16_t>(arguments...);
}

bool fill_a_page(std::span<const RowPlace> places) {
  if (places.size() != kPageTokens || places.front().position % kPageTokens != 0) return false;
  for (int slot = 0; const auto [position, pages] : places) {
    if (pages != places.front().pages || position != places.front().position + slot++) return false;
  }
  return true;
}

// Calls keys(stored, offset) for each head's keys in a page, and values(stored, offset, bytes) for
// each of its values. Offsets are among the page's exported tokens.
void for_each_part(const HostCache& cache, const RowPlace& first, const auto& keys,
                   const auto& values) {
  const std::size_t bytes = cache.shape.head_size * cache.dimension_bytes() / kPageTokens;
  for (std::size_t index = 0, offset = 0; std::cmp_less(index, cache.shape.cache_heads);
       ++index, offset += bytes) {
    std::byte* head =
        cache.head(first.pages[first.position / kPageTokens], static_cast<int>(index));
    if (cache.key_bytes() > 0) keys(head, std::exchange(offset, offset + bytes));
    for (int slot = 0; slot < kPageTokens; ++slot) {
      values(head + cache.key_bytes() + slot * cache.value_bytes() / kPageTokens,
             slot * cache.token_bytes() + offset, bytes);
    }
  }
}

void store_int8(const HostCache& cache, const KernelTable& kernels, const RowPlace& place,
                int index, const float* x, HeadPart part) {
  std::int8_t levels[kLargestHead];
  const std::uint16_t scale = kernels.quantize_head(x, cache.shape.head_size, part, levels);
  const auto put = part == HeadPart::kKey ? put_int8_key : put_int8_value;
  put(cache.int8_head(), levels, scale,
      cache.head(place.pages[place.position / kPageTokens], index), place.position % kPageTokens);
}

// Calls visit(a head's part of the page, slot, offset among the exported tokens).
void for_each_int8_token(const HostCache& cache, std::span<const RowPlace> places,
                         const auto& visit) {
  std::size_t offset = 0;
  for (const auto [position, pages] : places) {
    for (int index = 0; index < cache.shape.cache_heads; ++index) {
      visit(cache.head(pages[position / kPageTokens], index), position % kPageTokens, offset);
      offset += cache.int8_head().token_bytes();
    }
  }
}

}  // namespace

void HostCache::store_key(const KernelTable& kernels, const RowPlace& place, int index,
                          const float* key) const {
  if (is_int8()) return store_int8(*this, kernels, place, index, key, HeadPart::kKey);
  const int size = shape.head_size;
  const int slot = place.position % kPageTokens;
  with_head(*this, place.pages[place.position / kPageTokens], index,
            [&]<typename Stored>(Stored* keys) {
              Stored rounded[kLargestHead];
              round_all(kernels, key, size, rounded);
              for (int i = 0; i < size; ++i) keys[i * kPageTokens + slot] = rounded[i];
            });
}

void HostCache::store_value(const KernelTable& kernels, const RowPlace& place, int index,
                            const float* value) const {
  if (is_int8()) return store_int8(*this, kernels, place, index, value, HeadPart::kValue);
  const int size = shape.head_size;
  with_head(*this, place.pages[place.position / kPageTokens], index, [&](auto* keys) {
    auto* values = keys + key_bytes() / sizeof(*keys);
    round_all(kernels, value, size, values + place.position % kPageTokens * padded_head_size(size));
  });
}

void HostCache::copy_head(PageId from, PageId to, int index, int first, int end) const {
  if (is_int8())
    return copy_int8_tokens(int8_head(), head(from, index), first, end - first, head(to, index),
                            first);
  const int key_size = shape.latent_size > 0 ? 0 : shape.head_size;
  const int padded = padded_head_size(shape.head_size);
  with_head(*this, to, index, [&]<typename Stored>(Stored* __restrict out) {
    const auto* in = reinterpret_cast<const Stored*>(head(from, index));
    // A blend of whole vectors, since a dimension's slots are too few for a call to be worth it.
    Stored mask[kPageTokens];
    for (int slot = 0; slot < kPageTokens; ++slot) mask[slot] = slot >= first && slot < end;
    for (int i = 0; i < key_size; ++i, in += kPageTokens, out += kPageTokens) {
      for (int slot = 0; slot < kPageTokens; ++slot) {
        const Stored copied = in[slot];
        const Stored kept = out[slot];
        out[slot] = mask[slot] != 0 ? copied : kept;
      }
    }
    std::copy(in + first * padded, in + end * padded, out + first * padded);
  });
}

void HostCache::export_tokens(std::span<const RowPlace> places, std::byte* out) const {
  if (is_int8()) {
    return for_each_int8_token(*this, places, [&](std::byte* page, int slot, std::size_t offset) {
      export_int8_token(int8_head(), page, slot, out + offset);
    });
  }
  const auto copy = [&](const void* stored, std::size_t offset, std::size_t bytes) {
    std::memcpy(out + offset, stored, bytes);
  };
  if (shape.head_size % 8 == 0 && fill_a_page(places)) {
    const auto keys = [&](const std::byte* stored, std::size_t offset) {
      transpose(type, stored, dimension_bytes(), shape.head_size, kPageTokens, out + offset,
                token_bytes());
    };
    return for_each_part(*this, places.front(), keys, copy);
  }
  for (const RowPlace& place : places) {
    for_each_entry(*this, place, copy);
    out += token_bytes();
  }
}

void HostCache::import_tokens(std::span<const RowPlace> places, const std::byte* in) const {
  if (is_int8()) {
    return for_each_int8_token(*this, places, [&](std::byte* page, int slot, std::size_t offset) {
      import_int8_token(int8_head(), in + offset, page, slot);
    });
  }
  const auto copy = [&](void* stored, std::size_t offset, std::size_t bytes) {
    std::memcpy(stored, in + offset, bytes);
  };
  if (shape.head_size % 8 == 0 && fill_a_page(places)) {
    const auto keys = [&](std::byte* stored, std::size_t offset) {
      transpose(type, in + offset, token_bytes(), kPageTokens, shape.head_size, stored,
                dimension_bytes());
    };
    return for_each_part(*this, places.front(), keys, copy);
  }
  for (const RowPlace& place : places) {
    for_each_entry(*this, place, copy);
    in += token_bytes();
  }
}

void HostCache::latents_as_keys(const std::byte* latents, std::byte* keys) const {
  transpose(type, latents, value_bytes() / kPageTokens, kPageTokens,
            padded_head_size(shape.head_size), keys, dimension_bytes());
}

void HostCache::gather_head(const PageId* pages, std::span<const int> positions, int index,
                            std::byte* out) const {
  constexpr int kUsualRun = 4;  // of adjacent tokens, whose keys then move together
  const int key_size = shape.latent_size > 0 ? 0 : shape.head_size;
  const int padded = padded_head_size(shape.head_size);
  for (int to = 0; to < std::ssize(positions);) {
    const int from = positions[to] % kPageTokens;
    const bool is_run = to + kUsualRun <= std::ssize(positions) &&
                        from + kUsualRun <= kPageTokens &&
                        positions[to + kUsualRun - 1] == positions[to] + kUsualRun - 1;
    if (is_int8()) {
      const int tokens = is_run ? kUsualRun : 1;
      copy_int8_tokens(int8_head(), head(pages[positions[to] / kPageTokens], index), from, tokens,
                       out, to);
      to += tokens;
      continue;
    }
    with_head(*this, pages[positions[to] / kPageTokens], index, [&]<typename Stored>(Stored* in) {
      auto* keys = reinterpret_cast<Stored*>(out);
      const auto copy = [&](auto tokens) {
        for (int i = 0; i < key_size * kPageTokens; i += kPageTokens)
          std::memcpy(keys + i + to, in + i + from, tokens * sizeof(Stored));
        const int values = key_size * kPageTokens;
        std::copy_n(in + values + from * padded, tokens * padded, keys + values + to * padded);
        to += tokens;
      };
      is_run ? copy(std::integral_constant<int, kUsualRun>())
             : copy(std::integral_constant<int, 1>());
    });
  }
}

}  // namespace tandem
