#pragma once

#include <cstdint>
#include <vector>

#include "model/layer_cost.h"
#include "model/part.h"

namespace tandem {

// What some work reads from memory, and computes. A multiply-add is two operations.
struct Load {
  double bytes = 0;
  double operations = 0;

  Load& operator+=(const Load& other) {
    bytes += other.bytes;
    operations += other.operations;
    return *this;
  }
};

// Consecutive rows of one sequence.
struct RowRun {
  int position = 0;
  int rows = 0;
  int first_read = 0;  // logits are read from this position on

  int read_rows() const;
};

// A model's size, and the work of its rows, summed from what its layers report.
class ModelCost {
 public:
  ModelCost() = default;  // costs nothing
  ModelCost(const ModelSpec& spec, Precision precision)
      : ModelCost(spec, precision, ModelPart::whole(spec)) {}
  ModelCost(const ModelSpec& spec, Precision precision, const ModelPart& part);

  int layers() const { return layers_; }
  int vocab_size() const { return vocab_size_; }
  std::int64_t parameters() const { return parameters_; }
  // Without the experts that a token is not routed to, and an embedding that is only looked up.
  std::int64_t active_parameters() const { return active_parameters_; }
  std::int64_t weight_bytes() const { return weight_bytes_; }
  std::int64_t kv_bytes_per_token() const { return kv_bytes_per_token_; }
  // Of one sequence's recurrent state.
  std::int64_t state_bytes() const { return state_bytes_; }
  // About how much memory each row of a step works in.
  std::int64_t row_bytes() const { return row_bytes_; }

  // The matrices that all of a step's rows pass.
  Load trunk(int rows) const;
  // The matrices that only rows whose logits are read pass: the head, and most of the last layer.
  Load readout(int rows) const;
  // The work on the cache and the recurrent state.
  Load attention(const RowRun& run) const;

 private:
  struct AlikeLayers {
    LayerCost each;
    int count;
  };

  void count_sizes(const LayerCost& layer);

  std::vector<AlikeLayers> inner_;  // all but the model's last
  LayerCost last_;
  MatrixCost head_;
  int layers_ = 0;
  int vocab_size_ = 0;
  std::int64_t parameters_ = 0;
  std::int64_t active_parameters_ = 0;
  std::int64_t weight_bytes_ = 0;
  std::int64_t kv_bytes_per_token_ = 0;
  std::int64_t state_bytes_ = 0;
  std::int64_t state_operations_ = 0;
  std::int64_t row_bytes_ = 0;
};

}  // namespace tandem
