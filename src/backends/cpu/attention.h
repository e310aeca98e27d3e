#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/cpu.h"
#include "backends/cpu/host_cache.h"
#include "base/arena.h"
#include "ops/tensor.h"

namespace tandem {

struct SpanQuery;

// Causal attention over the paged cache, with the memory that it works in.
class PagedAttention {
 public:
  PagedAttention(Cpu& cpu, Arena& arena, const HeadShape& shape, int max_rows);

  // Overwrites `queries`. With latents, each head's output is an Activations::part of `out`.
  void run(const HostTensor& queries, std::span<const RowPlace> places, const AttentionLayer& layer,
           const Activations& out);
  // As Backend::attend_partially and Backend::finish_attention.
  void run_partially(const HostTensor& queries, std::span<const RowPlace> places,
                     const AttentionLayer& layer, std::span<float> partials);
  void finish(const HostTensor& queries, std::span<const float* const> partials,
              std::span<const int> counts, const AttentionLayer& layer, const Activations& out);

 private:
  // Consecutive rows of a sequence, which read each span while it is in the core's cache.
  struct Block {
    int first_row;
    int rows;
    int first_span;
    int spans;
    // Its partials: for each part, one for each row.
    int first_slot = 0;
    int parts = 1;
    int first_counter = 0;  // in the Cpu's arrivals
  };
  // A block, over all of its spans or one of them.
  struct Part {
    const Block* block;
    int first_span;
    int end_span;
    int slot;
  };
  // The query heads of one task, which share a cache head.
  struct Heads {
    int first;
    int end;
  };
  struct Call;

  void run(const Call& call);
  void find_blocks(const Call& call);
  void deal_parts();
  int count_slices() const;
  void deal_counters(int slices);
  void run_task(const Call& call, int task, int slices, int thread);
  void attend(const Call& call, const Part& part, Heads heads, const Part& next, Heads next_heads,
              int thread);
  const Int8Query* round_queries(const Call& call, const Block& block, Heads heads, int thread);
  void gather_span(const Call& call, int row, int span, int head, std::byte* out) const;
  void end_block(const Call& call, const Block& block, Heads heads) const;
  void store_outputs(const Call& call, const Block& block, Heads heads) const;
  // Whether each head's output makes whole groups of activations, so that it needs no other head.
  bool finishes_by_head() const { return shape_.latent_size > 0 || shape_.head_size % kGroup == 0; }
  Partial* partial(int slot, int head) const;

  Cpu& cpu_;
  HeadShape shape_;
  int block_rows_;
  int max_slots_;
  std::size_t partial_bytes_;
  std::span<std::byte> partials_;
  std::span<SpanQuery> span_queries_;
  std::span<Int8Query> rounded_queries_;  // for each thread, those of a task
  std::size_t span_key_bytes_;
  std::span<std::byte> span_keys_;  // for each thread, a span's latents in the form of keys
  std::size_t gathered_bytes_;
  std::span<std::byte> gathered_;  // for each thread, a span of chosen tokens
  std::vector<Block> blocks_;
  std::vector<Part> parts_;
  std::vector<int> first_partials_;  // of each row, among those that are given
};

}  // namespace tandem
