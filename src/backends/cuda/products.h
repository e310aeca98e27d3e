#pragma once

#include "backends/cuda/handles.h"
#include "backends/cuda/queue.h"
#include "backends/cuda/tuning.h"
#include "ops/epilogue.h"
#include "ops/matrix.h"

namespace tandem::cuda {

Product product_of(const Matrix& matrix, int first_row, int end_row);

// Launches matrix products, in the tiles that suit their sizes.
class Products {
 public:
  // Of a launch: how many products it has, and the most rows and outputs of one.
  struct Extent {
    WeightFormat format;
    int rows;
    int outputs;
    int groups;
    int count = 1;
    bool gated = false;
  };

  Products(Queue& queue, const Tuning& tuning) : queue_(queue), tuning_(tuning) {}

  void store(const Activations& x, const Matrix& matrix, const Store& store,
             const LoraUpdates& updates);
  void activate(const Activations& x, const Matrix& matrix, const Activate& activate,
                const LoraUpdates& updates);
  void gate(const Activations& x, const Matrix& matrix, const Gate& gate,
            const LoraUpdates& updates);
  void by_head(const Activations& x, std::span<const Matrix> matrices, const Tensor& out);

  // An index into kLinearTiles.
  int choose_tile(const Extent& extent) const;
  void launch(LinearJob job, const Extent& extent, int tile);

 private:
  void multiply(LinearJob job, const Activations& x, const Matrix& matrix, float scale,
                const LoraUpdates& updates);
  // Launches the updates' first halves, and tells `job` of the second.
  void reduce_low_rank(LinearJob& job, int rows, const LoraUpdates& updates);

  Queue& queue_;
  Tuning tuning_;
  std::vector<Product> products_;
  std::vector<LowRankUp> ups_;
  std::vector<IndexRange> row_ups_;
};

}  // namespace tandem::cuda
