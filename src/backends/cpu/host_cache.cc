#include "backends/cpu/host_cache.h"

#include <algorithm>
#include <array>
#include <cstring>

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
void transpose_page(const Stored* tokens, int size, Stored* keys) {
  using Vector = std::conditional_t<sizeof(Stored) == 4, Singles, Halves>;
  constexpr int kSide = sizeof(Vector) / sizeof(Stored);
  for (int token = 0; token < kPageTokens; token += kSide) {
    for (int first = 0; first < size; first += kSide) {
      Vector square[kSide];
      for (int i = 0; i < kSide; ++i) {
        std::memcpy(&square[i], tokens + (token + i) * size + first, sizeof(Vector));
      }
      for (int round = 1; round < kSide; round *= 2) {
        std::array<Vector, 2> zipped[kSide / 2];
        for (int i = 0; i < kSide / 2; ++i) zipped[i] = zip(square[i], square[i + kSide / 2]);
        for (int i = 0; i < kSide; ++i) square[i] = zipped[i / 2][i % 2];
      }
      for (int i = 0; i < kSide; ++i) {
        std::memcpy(keys + (first + i) * kPageTokens + token, &square[i], sizeof(Vector));
      }
    }
  }
}

}  // namespace

void HostCache::store_key(const KernelTable& kernels, const RowPlace& place, int index,
                          const float* key) const {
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
  const int size = shape.head_size;
  with_head(*this, place.pages[place.position / kPageTokens], index, [&](auto* keys) {
    auto* values = keys + key_bytes() / sizeof(*keys);
    round_all(kernels, value, size, values + place.position % kPageTokens * padded_head_size(size));
  });
}

void HostCache::copy_head(PageId from, PageId to, int index, int first, int end) const {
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

void HostCache::export_token(const RowPlace& place, std::byte* out) const {
  for_each_entry(*this, place, [&](const void* stored, std::size_t offset, std::size_t bytes) {
    std::memcpy(out + offset, stored, bytes);
  });
}

void HostCache::import_token(const RowPlace& place, const std::byte* in) const {
  for_each_entry(*this, place, [&](void* stored, std::size_t offset, std::size_t bytes) {
    std::memcpy(stored, in + offset, bytes);
  });
}

void HostCache::latents_as_keys(const std::byte* latents, std::byte* keys) const {
  const auto transpose = [&]<typename Stored>(Stored* out) {
    transpose_page(reinterpret_cast<const Stored*>(latents), padded_head_size(shape.head_size),
                   out);
  };
  if (type == CacheType::kF32) return transpose(reinterpret_cast<float*>(keys));
  transpose(reinterpret_cast<std::uint16_t*>(keys));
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
