#pragma once

#include "backends/cuda/handles.h"
#include "backends/cuda/queue.h"
#include "backends/cuda/tuning.h"

namespace tandem::cuda {

// Deals a step's attention out to blocks, and holds the memory that they work in.
class PagedAttention {
 public:
  PagedAttention(Queue& queue, DeviceArena& arena, const Tuning& tuning, const HeadShape& shape,
                 int max_rows);

  void run(const Tensor& queries, std::span<const RowPlace> places, const AttentionLayer& layer,
           const Activations& out);
  // As Backend::attend_partially, but the partials stay on the device, until the next call.
  const float* run_partially(const Tensor& queries, std::span<const RowPlace> places,
                             const AttentionLayer& layer);
  // As Backend::finish_attention.
  void finish(const Tensor& queries, std::span<const float* const> partials,
              std::span<const int> counts, const AttentionLayer& layer, const Activations& out);

 private:
  // A sequence's rows, and its page table.
  struct SequenceRows {
    int first_row;
    int rows;
    int position;
    int table;
    bool is_sparse = false;  // as in AttentionItem
  };

  struct BlockShape {
    int tile;
    int heads;
    int rows;
  };

  AttentionJob job_for(const Tensor& queries, const AttentionLayer& layer,
                       const Activations& out) const;
  void attend(AttentionJob job, std::span<const RowPlace> places, const KeyBudget& budget);
  void encode_outputs(int rows, const Activations& out);
  void find_sequences(std::span<const RowPlace> places, int window, const KeyBudget& budget);
  BlockShape choose_shape(std::span<const SequenceRows> sequences, int query_size) const;
  // Spans that are dealt out leave their partials from `first_slot` on.
  void deal_items(std::span<const SequenceRows> sequences, const BlockShape& block, int window,
                  int first_slot);
  void launch(AttentionJob job, std::span<const SequenceRows> sequences, int first_slot);

  Queue& queue_;
  Tuning tuning_;
  HeadShape shape_;
  int slots_;
  float* partials_;
  int* arrivals_;
  Rows outputs_;                       // only if groups of activations reach across heads
  std::vector<SequenceRows> streams_;  // with a row, or a draft's few
  std::vector<SequenceRows> prompts_;
  std::vector<PageId> pages_;
  std::vector<AttentionItem> items_;
};

}  // namespace tandem::cuda
