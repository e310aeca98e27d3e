#pragma once

// What paged attention works on.

#include <cstddef>
#include <limits>
#include <optional>

#include "ops/int8_cache.h"
#include "ops/tensor.h"

namespace tandem {

struct HeadShape {
  int query_heads = 0;
  int cache_heads = 0;
  int head_size = 0;
  bool gated = false;  // each query is followed by a gate for its head's output
  // Unless 0, there are no values but this many of each key's first dimensions.
  int latent_size = 0;

  int value_size() const { return latent_size > 0 ? latent_size : head_size; }
  int query_stride() const { return gated ? 2 * head_size : head_size; }
  int query_width() const { return query_heads * query_stride(); }
  int cache_width() const { return cache_heads * head_size; }
  int output_width() const { return query_heads * value_size(); }
  // A row's attention over some spans: for each head its unnormalized output, the largest score and
  // the sum of the weights.
  int partial_width() const { return query_heads * (value_size() + 2); }
  // A row of queries, then keys, then values.
  int projected_width() const { return query_width() + 2 * cache_width(); }
  bool operator==(const HeadShape&) const = default;
};

// Of multi-head latent attention (MLA).
struct LatentShape {
  int rank = 0;
  int plain_size = 0;  // the part of a query or key that RoPE leaves alone
  int rope_size = 0;
  int value_size = 0;
  bool interleaved = true;  // RoPE pairs adjacent dimensions, not those half the size apart
};

struct HeadNorms {
  RmsNorm query;
  RmsNorm key;
  RmsNorm value;
};

// Where a row stands in its sequence, and where that sequence's cache lies.
struct RowPlace {
  int position = 0;
  const PageId* pages = nullptr;  // indexed by position / kPageTokens
};

// The first tokens of one page, which go into another.
struct PageCopy {
  PageId from = 0;
  PageId to = 0;
  int tokens = 0;
};

// A handle to one layer's keys and values, in every page.
struct PagedCache {
  Address<std::byte> data;
  std::size_t page_stride = 0;
  CacheType type = CacheType::kF32;
  HeadShape shape;

  // Without memory. A latent is key and value at once, which int8 rounds differently, so it stays
  // in f16.
  static PagedCache of(CacheType asked, const HeadShape& shape) {
    const bool stays = asked == CacheType::kInt8 && shape.latent_size > 0;
    return {.type = stays ? CacheType::kF16 : asked, .shape = shape};
  }

  bool is_int8() const { return type == CacheType::kInt8; }
  Int8Head int8_head() const { return {int8_head_size(shape.head_size)}; }
  // One head's part of a page.
  std::size_t head_bytes() const {
    return is_int8() ? int8_head().bytes() : key_bytes() + value_bytes();
  }
  // One token's entries in every head, as they are exported.
  std::size_t token_bytes() const {
    if (is_int8()) return std::size_t{1} * shape.cache_heads * int8_head().token_bytes();
    return shape.cache_width() * (shape.latent_size > 0 ? 1 : 2) * dimension_bytes() / kPageTokens;
  }

  // These are for floats. The first is of one dimension of a page's tokens.
  std::size_t dimension_bytes() const { return kPageTokens * (type == CacheType::kF32 ? 4 : 2); }
  std::size_t key_bytes() const {
    return shape.latent_size > 0 ? 0 : shape.head_size * dimension_bytes();
  }
  std::size_t value_bytes() const { return padded_head_size(shape.head_size) * dimension_bytes(); }
};

// How many keys a row sees under sparse attention: its best groups of tokens, up to a budget, and
// the group that is still unfinished.
struct KeyBudget {
  int tokens = std::numeric_limits<int>::max();  // a multiple of the group
  int group = 1;

  constexpr int whole_groups(int position) const { return (position + 1) / group; }
  constexpr bool leaves_some_out(int position) const {
    return whole_groups(position) * group > tokens;
  }
  constexpr int keys_seen(int position) const {
    return leaves_some_out(position) ? tokens + (position + 1) % group : position + 1;
  }
  constexpr int most_keys() const { return tokens + group - 1; }
  bool operator==(const KeyBudget&) const = default;
};

// Of the indexer that chooses those groups. Its cache has one key for each token, as a latent.
struct IndexShape {
  int heads = 0;
  int head_size = 0;
  KeyBudget budget;

  HeadShape cached_heads() const { return {heads, 1, head_size, false, head_size}; }
  bool operator==(const IndexShape&) const = default;
};

// Each row sees its sequence's cache up to its own position, or the last `window` positions of
// that. The tensors have a row for each query's, or no columns.
struct AttentionLayer {
  PagedCache cache;
  float scale = 1;  // of the scores
  std::optional<int> window;
  // For each head, a logit that joins only the softmax's denominator. It folds in after all spans.
  Tensor sinks;
  // The logit of a sigmoid gate on each output, where HeadShape::gated does not put it.
  Tensor gates;
  // For each head, what is added to the scores of the latest keys, the row's own last.
  Tensor position_bias;
  // The positions of the keys, for a row whose budget leaves some out. It attends as if those were
  // all that its sequence has, so spans are counted among them.
  Tensor chosen;
  KeyBudget budget;
};

}  // namespace tandem
