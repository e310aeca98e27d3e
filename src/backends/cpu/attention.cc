#include "backends/cpu/attention.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "backends/cpu/rows.h"
#include "ops/kernel_table.h"
#include "ops/scalar/elementwise.h"

namespace tandem {
namespace {

constexpr int kQueriesPerBlock = 48;
// A block whose task would be more than this part of a thread's work has its spans dealt out.
constexpr int kTasksForBalance = 4;

using SpanRuns = std::array<const std::byte*, 2 * kSpanPages>;

}  // namespace

struct PagedAttention::Call {
  const HostTensor& queries;
  std::span<const RowPlace> places;
  HostCache cache;
  const AttentionLayer& layer;
  const Activations& out;
  std::span<float> partials;  // unless empty, they take the place of `out`

  bool is_sparse(int row) const { return layer.budget.leaves_some_out(places[row].position); }
  // In a sparse row these count among its chosen keys.
  int begin_key(int row) const {
    return layer.window ? std::max(0, end_key(row) - *layer.window) : 0;
  }
  int end_key(int row) const { return layer.budget.keys_seen(places[row].position); }

  // Each page's keys, then its values. Where the block sees no page, its nearest one stands in.
  SpanRuns runs(const Block& block, int span, int query_head) const {
    const int head = query_head / (cache.shape.query_heads / cache.shape.cache_heads);
    const int first = begin_key(block.first_row) / kPageTokens;
    const int last = (end_key(block.first_row + block.rows - 1) - 1) / kPageTokens;
    SpanRuns result;
    for (int page = 0; page < kSpanPages; ++page) {
      const int index = std::clamp(span * kSpanPages + page, first, last);
      result[2 * page] = cache.head(places[block.first_row].pages[index], head);
      result[2 * page + 1] = result[2 * page] + cache.values_at();
    }
    return result;
  }
};

PagedAttention::PagedAttention(Cpu& cpu, Arena& arena, const HeadShape& shape, int max_rows)
    : cpu_(cpu),
      shape_(shape),
      block_rows_(divide_up(kQueriesPerBlock, shape.query_heads / shape.cache_heads)),
      max_slots_(max_rows + kSparePartialRows),
      partial_bytes_(partial_bytes(shape.value_size())),
      partials_(arena.allocate<std::byte>(partial_bytes_ * shape.query_heads * max_slots_)),
      span_queries_(arena.allocate<SpanQuery>(cpu.threads() * block_rows_ * shape.query_heads)),
      rounded_queries_(arena.allocate<Int8Query>(cpu.threads() * block_rows_ *
                                                 (shape.query_heads / shape.cache_heads))),
      span_key_bytes_(shape.latent_size > 0 ? kSpanPages * PagedCache{.shape = shape}.value_bytes()
                                            : 0),
      span_keys_(arena.allocate<std::byte>(cpu.threads() * span_key_bytes_)),
      gathered_bytes_(kSpanPages * PagedCache{.shape = shape}.head_bytes()),
      gathered_(arena.allocate<std::byte>(cpu.threads() * gathered_bytes_)) {
  blocks_.reserve(max_rows);
  parts_.reserve(max_slots_);
  first_partials_.reserve(max_rows);
  cpu.arrivals().reserve(std::max(max_rows, kTasksForBalance * cpu.threads()));
}

void PagedAttention::run(const HostTensor& queries, std::span<const RowPlace> places,
                         const AttentionLayer& layer, const Activations& out) {
  run({queries, places, {layer.cache}, layer, out});
}

void PagedAttention::run_partially(const HostTensor& queries, std::span<const RowPlace> places,
                                   const AttentionLayer& layer, std::span<float> partials) {
  run({queries, places, {layer.cache}, layer, {}, partials});
}

void PagedAttention::finish(const HostTensor& queries, std::span<const float* const> partials,
                            std::span<const int> counts, const AttentionLayer& layer,
                            const Activations& out) {
  const Call call{queries, {}, {layer.cache}, layer, out};
  const int size = shape_.value_size();
  first_partials_.resize(counts.size());
  std::exclusive_scan(counts.begin(), counts.end(), first_partials_.begin(), 0);
  cpu_.for_each_row(queries.rows, shape_.partial_width(), [&](int row) {
    struct {
      Partial statistics;
      float output[kLargestHead];
    } next;
    for (int part = 0; part < counts[row]; ++part) {
      const float* given = partials[first_partials_[row] + part];
      for (int head = 0; head < shape_.query_heads; ++head, given += size + 2) {
        Partial* to = part == 0 ? partial(row, head) : &next.statistics;
        *to = {given[size], given[size + 1]};
        std::copy_n(given, size, output_of(to));
        if (part > 0 && to->sum > 0) cpu_.kernels().fold(partial(row, head), to, size);
      }
    }
    store_outputs(call, {.first_row = row, .rows = 1, .first_slot = row}, {0, shape_.query_heads});
  });
}

void PagedAttention::run(const Call& call) {
  find_blocks(call);
  deal_parts();
  const int slices = shape_.cache_heads * count_slices();
  deal_counters(slices);
  cpu_.pool().for_each(static_cast<int>(parts_.size()) * slices,
                       [&](int task, int thread) { run_task(call, task, slices, thread); });
}

void PagedAttention::find_blocks(const Call& call) {
  blocks_.clear();
  // Rows that attend in both directions all stand at their sequence's last position.
  const auto follows = [&](int row) {
    const int advance = call.places[row].position - call.places[row - 1].position;
    return call.places[row].pages == call.places[row - 1].pages && (advance == 0 || advance == 1) &&
           !call.is_sparse(row);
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
  std::int64_t work = 0;
  int spare_slots = max_slots_;
  for (const Block& block : blocks_) {
    work += std::int64_t{block.rows} * block.spans * shape_.cache_heads;
    spare_slots -= block.rows;
  }
  const std::int64_t largest_task = work / (kTasksForBalance * cpu_.threads());
  parts_.clear();
  int slot = 0;
  for (Block& block : blocks_) {
    const int task = block.rows * block.spans;
    const bool split =
        cpu_.threads() > 1 && task > largest_task && task - block.rows <= spare_slots;
    block.first_slot = slot;
    block.parts = split ? block.spans : 1;
    spare_slots -= (block.parts - 1) * block.rows;
    for (int i = 0; i < block.parts; ++i, slot += block.rows) {
      const int first = block.first_span + i;
      parts_.push_back({&block, first, first + block.spans / block.parts, slot});
    }
    if (block.spans > 1) {
      ++(split ? cpu_.counters().split_attention : cpu_.counters().folded_attention);
    }
  }
}

// Into how many tasks to cut the queries that share a cache head, if threads would otherwise idle.
int PagedAttention::count_slices() const {
  const int tasks = std::max(1, static_cast<int>(parts_.size()) * shape_.cache_heads);
  return std::clamp(divide_up(cpu_.threads(), tasks), 1, shape_.query_heads / shape_.cache_heads);
}

void PagedAttention::deal_counters(int slices) {
  int counter = 0;
  for (Block& block : blocks_) {
    block.first_counter = counter;
    counter += !finishes_by_head() ? 1 : block.parts > 1 ? slices : 0;
  }
}

void PagedAttention::run_task(const Call& call, int task, int slices, int thread) {
  const int parts = static_cast<int>(parts_.size());
  const auto heads_of = [&](int index) {
    const int slice = index / parts % slices;
    return Heads{shape_.query_heads * slice / slices, shape_.query_heads * (slice + 1) / slices};
  };
  const Part& part = parts_[task % parts];
  attend(call, part, heads_of(task), parts_[(task + 1) % parts], heads_of(task + 1), thread);

  const Block& block = *part.block;
  Arrivals& arrivals = cpu_.arrivals();
  if (finishes_by_head()) {
    if (arrivals.is_last(block.first_counter + task / parts, block.parts))
      end_block(call, block, heads_of(task));
  } else if (arrivals.is_last(block.first_counter, block.parts * slices)) {
    end_block(call, block, {0, shape_.query_heads});
  }
}

// `next` is what this thread will most likely read next.
void PagedAttention::attend(const Call& call, const Part& part, Heads heads, const Part& next,
                            Heads next_heads, int thread) {
  const Block& block = *part.block;
  for (int i = 0; i < block.rows; ++i) {
    std::memset(partial(part.slot + i, heads.first), 0, (heads.end - heads.first) * partial_bytes_);
    for (int head = heads.first; head < heads.end; ++head)
      partial(part.slot + i, head)->max = -kInfinity;
  }

  SpanQuery* queries = &span_queries_[thread * block_rows_ * shape_.query_heads];
  const Int8Query* rounded =
      call.cache.is_int8() ? round_queries(call, block, heads, thread) : nullptr;
  const HostTensor biases = on_host(call.layer.position_bias);
  const int reach = biases.columns / shape_.query_heads;
  SpanRuns upcoming = call.runs(block, part.first_span, heads.first);
  for (int span = part.first_span; span < part.end_span; ++span) {
    const int start = span * kSpanTokens;
    int count = 0;
    for (int i = 0; i < block.rows; ++i) {
      const int row = block.first_row + i;
      const int begin = std::max(call.begin_key(row) - start, 0);
      const int end = std::min(call.end_key(row) - start, kSpanTokens);
      if (begin >= end) continue;
      for (int head = heads.first; head < heads.end; ++head) {
        const int index = i * (heads.end - heads.first) + head - heads.first;
        queries[count++] = {&call.queries.row(row)[head * shape_.query_stride()],
                            begin,
                            end,
                            partial(part.slot + i, head),
                            reach > 0 ? &biases.row(row)[head * reach] : nullptr,
                            call.end_key(row) - reach - start,
                            rounded != nullptr ? rounded + index : nullptr};
      }
    }
    std::array<const std::byte*, kSpanPages> keys;
    std::array<const std::byte*, kSpanPages> values;
    for (int page = 0; page < kSpanPages; ++page) {
      keys[page] = upcoming[2 * page];
      values[page] = upcoming[2 * page + 1];
    }
    upcoming = span + 1 < part.end_span ? call.runs(block, span + 1, heads.first)
                                        : call.runs(*next.block, next.first_span, next_heads.first);
    const int end_page = divide_up(queries[count - 1].end, kPageTokens);
    if (call.is_sparse(block.first_row)) {
      std::byte* gathered = &gathered_[thread * gathered_bytes_];
      gather_span(call, block.first_row, span, heads.first, gathered);
      for (int page = 0; page < kSpanPages; ++page) {
        upcoming[2 * page] = keys[page] = gathered + page * call.cache.head_bytes();
        upcoming[2 * page + 1] = values[page] = keys[page] + call.cache.values_at();
      }
    }
    if (shape_.latent_size > 0) {
      for (int page = queries[0].begin / kPageTokens; page < end_page; ++page) {
        std::byte* turned = &span_keys_[thread * span_key_bytes_ + page * call.cache.value_bytes()];
        call.cache.latents_as_keys(values[page], turned);
        keys[page] = turned;
      }
    }
    cpu_.kernels().attend[static_cast<int>(call.cache.type)](
        {queries, count, keys.data(), values.data(), shape_.head_size, shape_.value_size(),
         call.layer.scale, upcoming.data()});
  }
}

const Int8Query* PagedAttention::round_queries(const Call& call, const Block& block, Heads heads,
                                               int thread) {
  Int8Query* const first = &rounded_queries_[thread * (rounded_queries_.size() / cpu_.threads())];
  Int8Query* next = first;
  for (int row = block.first_row; row < block.first_row + block.rows; ++row) {
    for (int head = heads.first; head < heads.end; ++head) {
      cpu_.kernels().quantize_query(&call.queries.row(row)[head * shape_.query_stride()],
                                    shape_.head_size, call.layer.scale, *next++);
    }
  }
  return first;
}

void PagedAttention::gather_span(const Call& call, int row, int span, int head,
                                 std::byte* out) const {
  const std::span<const float> chosen = on_host(call.layer.chosen).row(row);
  const int end = std::min(call.end_key(row), (span + 1) * kSpanTokens);
  for (int first = span * kSpanTokens; first < end; first += kPageTokens) {
    std::array<int, kPageTokens> positions;
    const int count = std::min(kPageTokens, end - first);
    for (int i = 0; i < count; ++i) positions[i] = static_cast<int>(chosen[first + i]);
    call.cache.gather_head(call.places[row].pages, std::span(positions).first(count),
                           head / (shape_.query_heads / shape_.cache_heads), out);
    out += call.cache.head_bytes();
  }
}

void PagedAttention::end_block(const Call& call, const Block& block, Heads heads) const {
  const int size = shape_.value_size();
  for (int i = 0; i < block.rows; ++i) {
    for (int head = heads.first; head < heads.end; ++head) {
      Partial* whole = partial(block.first_slot + i, head);
      for (int part = 1; part < block.parts; ++part) {
        const Partial* next = partial(block.first_slot + part * block.rows + i, head);
        if (next->sum > 0) cpu_.kernels().fold(whole, next, size);
      }
      if (call.partials.empty()) continue;
      const std::size_t row = block.first_row + i;
      float* out = std::copy_n(output_of(whole), size,
                               &call.partials[(row * shape_.query_heads + head) * (size + 2)]);
      out[0] = whole->max;
      out[1] = whole->sum;
    }
  }
  if (call.partials.empty()) store_outputs(call, block, heads);
}

// An output takes its query's place. Those that are encoded together close up at the start of the
// row, behind the gates that are still to be read.
void PagedAttention::store_outputs(const Call& call, const Block& block, Heads heads) const {
  const KernelTable& kernels = cpu_.kernels();
  const int size = shape_.value_size();
  const int stride = finishes_by_head() ? shape_.query_stride() : size;
  const HostTensor sinks = on_host(call.layer.sinks);
  const HostTensor gates = on_host(call.layer.gates);
  for (int i = 0; i < block.rows; ++i) {
    const int row = block.first_row + i;
    const std::span<float> values = call.queries.row(row);
    for (int head = heads.first; head < heads.end; ++head) {
      Partial* whole = partial(block.first_slot + i, head);
      const std::span<float> output = values.subspan(head * stride, size);
      const float kept =
          sinks.columns > 0 ? fold_statistics(whole, sinks.row(row)[head], 1).kept : 1;
      kernels.scale(output_of(whole), kept / whole->sum, nullptr, size, output.data());
      if (gates.columns > 0)
        kernels.sigmoid_gate(output.data(), &gates.row(row)[head * size], size);
      if (shape_.gated) kernels.sigmoid_gate(output.data(), &values[(2 * head + 1) * size], size);
    }
    if (!finishes_by_head()) encode_row(kernels, values, call.out, row);
  }
  if (!finishes_by_head()) return;
  const HostTensor rows = call.queries.slice_rows(block.first_row, block.rows);
  const Activations out = call.out.slice_rows(block.first_row, block.rows);
  for (int head = heads.first; head < heads.end; ++head)
    encode_rows(kernels, rows.slice_columns(head * stride, size), out.part(head, size));
}

Partial* PagedAttention::partial(int slot, int head) const {
  return reinterpret_cast<Partial*>(
      &partials_[(slot * shape_.query_heads + head) * partial_bytes_]);
}

}  // namespace tandem
