#pragma once

#include <cstdint>
#include <vector>

#include "model/profile.h"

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

// A model's size, and the work of its rows, summed from its profile.
class ModelCost {
 public:
  ModelCost() = default;  // costs nothing
  explicit ModelCost(const ModelProfile& profile)
      : ModelCost(profile, {{0, profile.layers()}, true}) {}
  ModelCost(const ModelProfile& profile, const ModelPart& part);

  int layers() const { return layers_; }
  int vocab_size() const { return vocab_size_; }
  std::int64_t parameters() const { return parameters_; }
  // Without the experts that a token is not routed to, and an embedding that is only looked up.
  std::int64_t active_parameters() const { return active_parameters_; }
  std::int64_t weight_bytes() const { return weight_bytes_; }
  std::int64_t kv_bytes_per_token() const { return kv_bytes_per_token_; }
  // Of one sequence's recurrent state.
  std::int64_t state_bytes() const { return state_bytes_; }
  // Of each row, within a context-parallel group.
  std::int64_t exchanged_bytes() const { return exchanged_bytes_; }

  // The matrices that all of a step's rows pass.
  Load trunk(int rows) const;
  // The matrices that only rows whose logits are read pass: the head, and all behind the last
  // cache.
  Load readout(int rows) const;
  // The work on the cache and the recurrent state.
  Load attention(const RowRun& run) const;

 private:
  struct AlikeLayers {
    LayerCost each;
    int runs;  // of all those layers, in all passes
  };

  void count_sizes(const LayerCost& layer, int count);

  std::vector<AlikeLayers> inner_;  // that all rows pass to their ends
  std::vector<AlikeLayers> outer_;  // from the model's last cache on
  MatrixCost head_;
  int layers_ = 0;
  int vocab_size_ = 0;
  std::int64_t parameters_ = 0;
  std::int64_t active_parameters_ = 0;
  std::int64_t weight_bytes_ = 0;
  std::int64_t kv_bytes_per_token_ = 0;
  std::int64_t state_bytes_ = 0;
  std::int64_t state_operations_ = 0;
  std::int64_t exchanged_bytes_ = 0;
};

}  // namespace tandem
