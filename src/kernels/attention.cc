#include "kernels/attention.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/isa/elementwise.h"
#include "kernels/isa/table.h"
#include "kernels/rows.h"

namespace tandem {
namespace {

constexpr int kQueriesPerBlock = 48;
// With fewer tasks than this for each thread, spans become tasks of their own.
constexpr int kBlocksPerThread = 4;
constexpr int kFewestHeadsPerTask = 4;
// Room for those spans' partials: one row at a context of 128K.
constexpr int kSpareSlots = 512;

}  // namespace

struct PagedAttention::Call {
  const Tensor& queries;
  std::span<const RowPlace> places;
  const PagedCache& cache;
  float scale;
  std::optional<int> window;

  int begin_key(int row) const { return window ? std::max(0, end_key(row) - *window) : 0; }
  int end_key(int row) const { return places[row].position + 1; }
};

PagedAttention::PagedAttention(Cpu& cpu, Arena& arena, const HeadShape& shape, int max_rows)
    : cpu_(cpu),
      shape_(shape),
      block_rows_(divide_up(kQueriesPerBlock, shape.query_heads / shape.cache_heads)),
      max_slots_(max_rows + kSpareSlots),
      partial_bytes_(sizeof(Partial) + padded_head_size(shape.value_size()) * sizeof(float)),
      partials_(arena.allocate<std::byte>(partial_bytes_ * shape.query_heads * max_slots_)),
      span_queries_(arena.allocate<SpanQuery>(cpu.threads() * block_rows_ * shape.query_heads)),
      row_slots_(arena.allocate<RowSlots>(max_rows)),
      span_key_bytes_(shape.latent_size > 0 ? kSpanPages * PagedCache{.shape = shape}.value_bytes()
                                            : 0),
      span_keys_(arena.allocate<std::byte>(cpu.threads() * span_key_bytes_)) {
  blocks_.reserve(max_rows);
  parts_.reserve(max_slots_);
}

void PagedAttention::run(const Tensor& queries, std::span<const RowPlace> places,
                         const AttentionLayer& layer, const Operand& out) {
  const Call call{queries, places, layer.cache, layer.scale, layer.window};
  find_blocks(call);
  deal_parts();
  const int parts = static_cast<int>(parts_.size());
  const int slices = shape_.cache_heads * count_slices();
  cpu_.pool().for_each(parts * slices, [&](int task, int thread) {
    const int slice = task / parts;
    attend(call, parts_[task % parts], shape_.query_heads * slice / slices,
           shape_.query_heads * (slice + 1) / slices, thread);
  });
  cpu_.for_each_row(queries.rows, queries.columns, [&](int row) { finish_row(queries, row, out); });
}

void PagedAttention::find_blocks(const Call& call) {
  blocks_.clear();
  const auto follows = [&](int row) {
    return call.places[row].pages == call.places[row - 1].pages &&
           call.places[row].position == call.places[row - 1].position + 1;
  };
  for (int first = 0, end = 0; first < call.queries.rows; first = end) {
    ++end;
    while (end < call.queries.rows && end - first < block_rows_ && follows(end)) ++end;
    const int first_span = call.begin_key(first) / kSpanTokens;
    const int end_span = divide_up(call.end_key(end - 1), kSpanTokens);
    blocks_.push_back({first, end - first, first_span, end_span - first_span});
  }
}

// Either way a row's spans fold in the same order, so this choice cannot change a bit.
void PagedAttention::deal_parts() {
  int slots_if_split = 0;
  for (const Block& block : blocks_) slots_if_split += block.rows * block.spans;
  const int tasks = static_cast<int>(blocks_.size()) * shape_.cache_heads;
  const bool split = cpu_.threads() > 1 && tasks < kBlocksPerThread * cpu_.threads() &&
                     slots_if_split <= max_slots_;
  parts_.clear();
  int slot = 0;
  for (const Block& block : blocks_) {
    const int count = split ? block.spans : 1;
    for (int i = 0; i < block.rows; ++i) {
      row_slots_[block.first_row + i] = {slot + i, count, block.rows};
    }
    for (int i = 0; i < count; ++i, slot += block.rows) {
      parts_.push_back(
          {{block.first_row, block.rows, block.first_span + i, block.spans / count}, slot});
    }
    if (block.spans > 1) {
      ++(split ? cpu_.counters().split_attention : cpu_.counters().folded_attention);
    }
  }
}

// Into how many tasks to cut the queries that share a cache head, if threads would otherwise idle.
int PagedAttention::count_slices() const {
  const int tasks = std::max(1, static_cast<int>(parts_.size()) * shape_.cache_heads);
  const int most = shape_.query_heads / shape_.cache_heads / kFewestHeadsPerTask;
  return std::max(1, std::min(most, cpu_.threads() / tasks));
}

void PagedAttention::attend(const Call& call, const Part& part, int first_head, int end_head,
                            int thread) {
  const Block& block = part.block;
  const int cache_head = first_head / (shape_.query_heads / shape_.cache_heads);
  for (int i = 0; i < block.rows; ++i) {
    std::memset(partial(part.slot + i, first_head), 0, (end_head - first_head) * partial_bytes_);
    for (int head = first_head; head < end_head; ++head) {
      partial(part.slot + i, head)->max = -kInfinity;
    }
  }

  SpanQuery* queries = &span_queries_[thread * block_rows_ * shape_.query_heads];
  const PageId* page_table = call.places[block.first_row].pages;
  for (int span = block.first_span; span < block.first_span + block.spans; ++span) {
    const int start = span * kSpanTokens;
    int count = 0;
    for (int i = 0; i < block.rows; ++i) {
      const int row = block.first_row + i;
      const int begin = std::max(call.begin_key(row) - start, 0);
      const int end = std::min(call.end_key(row) - start, kSpanTokens);
      if (begin >= end) continue;
      for (int head = first_head; head < end_head; ++head) {
        queries[count++] = {&call.queries.row(row)[head * shape_.query_stride()], begin, end,
                            partial(part.slot + i, head)};
      }
    }
    std::array<const std::byte*, kSpanPages> keys{};
    std::array<const std::byte*, kSpanPages> values{};
    const int end_page = divide_up(queries[count - 1].end, kPageTokens);
    for (int page = queries[0].begin / kPageTokens; page < end_page; ++page) {
      const PageId id = page_table[span * kSpanPages + page];
      keys[page] = call.cache.head(id, cache_head);
      values[page] = keys[page] + call.cache.key_bytes();
      if (shape_.latent_size == 0) continue;
      std::byte* turned = &span_keys_[thread * span_key_bytes_ + page * call.cache.value_bytes()];
      call.cache.latents_as_keys(id, turned);
      keys[page] = turned;
    }
    cpu_.kernels().attend[static_cast<int>(call.cache.type)]({queries, count, keys.data(),
                                                              values.data(), shape_.head_size,
                                                              shape_.value_size(), call.scale});
  }
}

// The outputs close up at the start of the queries' row, behind the gates that are still to be
// read.
void PagedAttention::finish_row(const Tensor& queries, int row, const Operand& out) const {
  const KernelTable& kernels = cpu_.kernels();
  const RowSlots slots = row_slots_[row];
  const int size = shape_.value_size();
  const std::span<float> values = queries.row(row);
  for (int head = 0; head < shape_.query_heads; ++head) {
    Partial* whole = partial(slots.first, head);
    for (int i = 1; i < slots.count; ++i) {
      const Partial* next = partial(slots.first + i * slots.stride, head);
      if (next->sum > 0) kernels.fold(whole, next, size);
    }
    const std::span<float> output = values.subspan(head * size, size);
    kernels.scale(output_of(whole), 1 / whole->sum, nullptr, size, output.data());
    if (shape_.gated) kernels.sigmoid_gate(output.data(), &values[(2 * head + 1) * size], size);
    if (shape_.latent_size > 0) encode_row(kernels, output, out.part(head, size), row);
  }
  if (shape_.latent_size == 0) encode_row(kernels, values, out, row);
}

Partial* PagedAttention::partial(int slot, int head) const {
  return reinterpret_cast<Partial*>(
      &partials_[(slot * shape_.query_heads + head) * partial_bytes_]);
}

}  // namespace tandem
