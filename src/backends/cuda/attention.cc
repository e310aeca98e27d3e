#include "backends/cuda/attention.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "backends/cuda/attention_room.h"
#include "backends/cuda/rows.h"

namespace tandem::cuda {
namespace {

constexpr int kLeastPromptRows = 16;
constexpr int kMostBlockQueries = 32;
// A block that would have more than this part of a processor's work has its spans dealt out.
constexpr int kBlocksForBalance = 6;
constexpr int kMostFinishedHeads = 4;  // by one block
// Given partials cross to the device in stretches, which bounds the memory on their way.
constexpr std::size_t kStretchBytes = 4 << 20;

// Lists that grow with the context do so in leaps, so that a graph serves many steps.
template <typename T>
void pad_to_power_of_two(std::vector<T>& list) {
  list.resize(std::bit_ceil(list.size()));
}

// An index into kAttentionTiles.
int tile_for(int block_queries) {
  constexpr int kMostQueries[] = {2, 10};  // of all tiles but the last
  return static_cast<int>(std::ranges::lower_bound(kMostQueries, block_queries) - kMostQueries);
}

int largest_divisor(int value, int most) {
  while (value % most != 0) --most;
  return most;
}

}  // namespace

PagedAttention::PagedAttention(Queue& queue, DeviceArena& arena, const Tuning& tuning,
                               const HeadShape& shape, int max_rows)
    : queue_(queue),
      tuning_(tuning),
      shape_(shape),
      slots_(max_rows + kSparePartialRows),
      partials_(
          arena.allocate<float>(std::size_t{1} * slots_ * shape.query_heads *
                                AttentionJob{.value_size = shape.value_size()}.partial_floats())),
      arrivals_(arena.allocate<int>(slots_ * shape.query_heads)) {
  if (shape.latent_size == 0 && shape.head_size % kGroup != 0) {
    const auto stride = static_cast<std::size_t>(shape.output_width());
    outputs_ = {arena.allocate<float>(max_rows * stride), stride};
  }
  streams_.reserve(max_rows);
  prompts_.reserve(max_rows);
}

void PagedAttention::run(const Tensor& queries, std::span<const RowPlace> places,
                         const AttentionLayer& layer, const Activations& out) {
  attend(job_for(queries, layer, out), places.first(queries.rows), layer.budget);
  encode_outputs(queries.rows, out);
}

const float* PagedAttention::run_partially(const Tensor& queries, std::span<const RowPlace> places,
                                           const AttentionLayer& layer) {
  AttentionJob job = job_for(queries, layer, {});
  job.leaves_partials = true;
  attend(job, places.first(queries.rows), layer.budget);
  return partials_;
}

void PagedAttention::finish(const Tensor& queries, std::span<const float* const> partials,
                            std::span<const int> counts, const AttentionLayer& layer,
                            const Activations& out) {
  const std::size_t bytes = sizeof(float) * shape_.partial_width();
  AttentionJob job = job_for(queries, layer, out);
  job.block_heads = job.block_queries = largest_divisor(shape_.query_heads, kMostFinishedHeads);
  for (int row = 0; row < queries.rows;) {
    items_.clear();
    int slots = 0;
    for (; row < queries.rows && slots * bytes < kStretchBytes; slots += counts[row++])
      items_.push_back({.first_row = row, .rows = 1, .parts = counts[row], .first_slot = slots});
    queue_.limit_backlog();
    // In leaps, as the lists are.
    const Staging::Room room = queue_.stage(std::bit_ceil<unsigned>(slots) * bytes);
    for (int slot = 0; slot < slots; ++slot)
      std::memcpy(&room.host[slot * bytes], partials[slot], bytes);
    partials = partials.subspan(slots);
    job.partials = reinterpret_cast<float*>(room.device);
    job.items = queue_.list(items_);
    queue_.launch(FinishAttentionJob{job},
                  {{static_cast<int>(items_.size()), shape_.query_heads / job.block_heads},
                   kRowThreads,
                   AttentionRoom(job.block_queries, 0, shape_.value_size()).bytes});
  }
  encode_outputs(queries.rows, out);
}

AttentionJob PagedAttention::job_for(const Tensor& queries, const AttentionLayer& layer,
                                     const Activations& out) const {
  return {.queries = on_device(queries),
          .cache = on_device(layer.cache),
          .query_heads = shape_.query_heads,
          .query_stride = shape_.query_stride(),
          .value_size = shape_.value_size(),
          .gated = shape_.gated,
          .scale = layer.scale,
          .window = layer.window.value_or(std::numeric_limits<int>::max()),
          .encoded = on_device(out),
          .out = outputs_,
          .partials = partials_,
          .arrivals = arrivals_,
          .sinks = on_device(layer.sinks),
          .gates = on_device(layer.gates),
          .position_bias = on_device(layer.position_bias),
          .chosen = on_device(layer.chosen),
          .bias_reach = layer.position_bias.columns / shape_.query_heads};
}

void PagedAttention::attend(AttentionJob job, std::span<const RowPlace> places,
                            const KeyBudget& budget) {
  find_sequences(places, job.window, budget);
  job.pages = queue_.list(pages_);
  const int first_slot = job.leaves_partials ? static_cast<int>(places.size()) : 0;
  launch(job, prompts_, first_slot);
  launch(job, streams_, first_slot);
}

void PagedAttention::encode_outputs(int rows, const Activations& out) {
  if (outputs_.data == nullptr) return;
  launch_normalize(
      queue_, {.x = outputs_, .columns = shape_.output_width(), .encoded = on_device(out)}, rows);
}

void PagedAttention::find_sequences(std::span<const RowPlace> places, int window,
                                    const KeyBudget& budget) {
  streams_.clear();
  prompts_.clear();
  pages_.clear();
  const auto follows = [&](int row) {
    return places[row].pages == places[row - 1].pages &&
           places[row].position == places[row - 1].position + 1;
  };
  for (int first = 0, end = 1; first < std::ssize(places); first = end++) {
    while (end < std::ssize(places) && follows(end)) ++end;
    const auto [position, table] = places[first];
    const int first_page = std::max(0, position + 1 - window) / kPageTokens;
    const int listed = static_cast<int>(pages_.size()) - first_page;
    int dense_end = end;
    for (; dense_end > first && budget.leaves_some_out(places[dense_end - 1].position);
         --dense_end) {
      const int keys = budget.keys_seen(places[dense_end - 1].position);
      streams_.push_back({dense_end - 1, 1, keys - 1, listed, true});
    }
    if (const int rows = dense_end - first; rows > 0)
      (rows < kLeastPromptRows ? streams_ : prompts_).push_back({first, rows, position, listed});
    pages_.insert(pages_.end(), table + first_page,
                  table + places[end - 1].position / kPageTokens + 1);
  }
  pages_.resize(std::max<std::size_t>(pages_.size(), kSpanPages * places.size()));
  pad_to_power_of_two(pages_);
}

// A block takes as many queries as it can, so that they share its reading of the cache, unless
// processors would then be idle.
PagedAttention::BlockShape PagedAttention::choose_shape(std::span<const SequenceRows> sequences,
                                                        int query_size) const {
  const int sharing = shape_.query_heads / shape_.cache_heads;
  const int most_rows = std::ranges::max(sequences, {}, &SequenceRows::rows).rows;
  const auto shape_for = [&](int queries) {
    const int heads = largest_divisor(sharing, queries);
    const int rows = std::min(most_rows, queries / heads);
    return BlockShape{tuning_.attention_tile.value_or(tile_for(heads * rows)), heads, rows};
  };
  const auto blocks = [&](const BlockShape& block) {
    std::int64_t count = 0;
    for (const SequenceRows& each : sequences) {
      const unsigned spans = divide_up(each.position + each.rows, kSpanTokens);
      count += std::int64_t{divide_up(each.rows, block.rows)} * std::bit_ceil(spans);
    }
    return count * (shape_.query_heads / block.heads);
  };
  const auto fits = [&](int queries) {
    return AttentionRoom(queries, query_size, shape_.value_size()).bytes <=
           std::min(queue_.gpu().block_shared_bytes, queue_.gpu().processor_shared_bytes / 2);
  };
  int queries = kMostBlockQueries;
  while (queries > kAttentionTiles.front().queries &&
         (!fits(queries) || blocks(shape_for(queries)) < queue_.gpu().processors / 2)) {
    queries /= 2;
  }
  return shape_for(queries);
}

// Either way a row's spans fold in the same order, so the deal cannot change a bit.
void PagedAttention::deal_items(std::span<const SequenceRows> sequences, const BlockShape& block,
                                int window, int first_slot) {
  // The latest rows take longest, so they go first.
  const auto for_each_block = [&](const auto& body) {
    for (const SequenceRows& each : sequences) {
      for (int done = (each.rows - 1) / block.rows * block.rows; done >= 0; done -= block.rows) {
        const int rows = std::min(block.rows, each.rows - done);
        const int position = each.position + done;
        body(AttentionItem{.first_row = each.first_row + done,
                           .rows = rows,
                           .position = position,
                           .table = each.table,
                           .first_span = std::max(0, position + 1 - window) / kSpanTokens,
                           .end_span = divide_up(position + rows, kSpanTokens),
                           .is_sparse = each.is_sparse ? 1 : 0});
      }
    }
  };
  std::int64_t all_spans = 0;
  for_each_block([&](const AttentionItem& item) { all_spans += item.end_span - item.first_span; });
  const std::int64_t most_spans =
      std::max<std::int64_t>(1, all_spans * (shape_.query_heads / block.heads) /
                                    (kBlocksForBalance * queue_.gpu().processors));

  items_.clear();
  int next_slot = first_slot;
  for_each_block([&](AttentionItem item) {
    const int spans = item.end_span - item.first_span;
    if (spans <= most_spans || next_slot + spans * item.rows > slots_)
      return items_.push_back(item);
    item.parts = spans;
    item.first_slot = std::exchange(next_slot, next_slot + spans * item.rows);
    for (; item.part < spans; ++item.part, ++item.first_span) {
      item.end_span = item.first_span + 1;
      items_.push_back(item);
    }
  });
  pad_to_power_of_two(items_);
}

void PagedAttention::launch(AttentionJob job, std::span<const SequenceRows> sequences,
                            int first_slot) {
  if (sequences.empty()) return;
  const int query_size = query_floats(job.cache);
  const BlockShape block = choose_shape(sequences, query_size);
  deal_items(sequences, block, job.window, first_slot);
  job.items = queue_.list(items_);
  job.block_heads = block.heads;
  job.block_queries = round_up(block.heads * block.rows, kAttentionTiles[block.tile].queries);
  queue_.launch(job, {{static_cast<int>(items_.size()), shape_.query_heads / block.heads},
                      kRowThreads,
                      AttentionRoom(job.block_queries, query_size, shape_.value_size()).bytes,
                      attention_variant(block.tile, job.cache.type)});
}

}  // namespace tandem::cuda
