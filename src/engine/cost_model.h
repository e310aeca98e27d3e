#pragma once

#include <array>

#include "model/model_cost.h"

namespace tandem {

// The rows of a step, as far as its time depends on them.
struct StepWork {
  int rows = 0;
  int read_rows = 0;
  Load attention;
};

// Predicts how long a step takes, and corrects itself from the steps that have run.
class CostModel {
 public:
  CostModel() { row_factors_.fill(1); }  // predicts no time at all
  CostModel(ModelCost model, const KernelRates& rates);

  StepWork with(StepWork work, const RowRun& run) const;
  // With a row for each of `count` decoding sequences.
  StepWork with_streams(StepWork work, int count, int position) const;
  // With an extra row behind a decoding one. Unless it starts a branch, it shares its parent's
  // reading of the cache.
  StepWork with_extra_row(StepWork work, int position, bool branch) const;
  double seconds(const StepWork& work) const;
  double byte_seconds() const { return prices_[kWeightByte]; }
  double operation_seconds() const { return prices_[kMatrixOperation]; }
  double layer_seconds() const { return prices_[kLayer]; }
  // The shortest step there is: one row that is read.
  double least_seconds() const { return seconds(with({}, {.rows = 1})); }
  // What a step of many rows spends on reading weights. With experts it is far above the shortest.
  double all_weights_seconds() const {
    return static_cast<double>(model_.weight_bytes()) * prices_[kWeightByte];
  }
  // How many of `run`'s first rows can join `work` before it takes longer than `limit`.
  int rows_within(double limit, const StepWork& work, RowRun run) const;

  void learn(const StepWork& work, double measured_seconds);

 private:
  enum Unit { kLayer, kWeightByte, kMatrixOperation, kCacheByte, kKeyOperation, kLogit, kUnits };
  static constexpr int kFewRows = 16;
  using ByUnit = std::array<double, kUnits>;

  // The step's seconds, by what they are spent on.
  ByUnit break_down(const StepWork& work) const;

  double row_factor(int rows) const { return rows <= kFewRows ? row_factors_[rows] : 1; }

  ModelCost model_;
  ByUnit first_prices_{};  // seconds for each unit
  ByUnit prices_{};
  std::array<ByUnit, kUnits> doubt_{};  // the covariance of their logarithms
  // Kernels take rows in tiles, so among the first few one may be free and the next dear.
  std::array<double, kFewRows + 1> row_factors_{};
};

}  // namespace tandem
