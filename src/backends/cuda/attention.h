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

  void find_sequences(std::span<const RowPlace> places, int window, const KeyBudget& budget);
  BlockShape choose_shape(std::span<const SequenceRows> sequences) const;
  void deal_items(std::span<const SequenceRows> sequences, const BlockShape& block, int window);
  void launch(AttentionJob job, std::span<const SequenceRows> sequences);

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
