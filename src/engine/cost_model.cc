#include "engine/cost_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tandem {
namespace {

constexpr double kLoopsPerLayer = 7;
// Sampling ranges from one pass over the logits to several; real steps settle it.
constexpr double kBytesPerLogit = 8;

// Standard deviations, as natural logarithms of factors.
constexpr double kFirstDoubt = 0.4;  // of a price that was measured at the start
constexpr double kStepNoise = 0.1;   // of one step's time
// Of a price, in a step that is all spent on it. So hours of decoding leave the price of a prompt.
constexpr double kDrift = 0.03;
// A step that was interrupted says little about the next.
constexpr double kLargestSurprise = 1.5;
constexpr double kLargestDrift = 32;
// Of the factor for one count of rows. It fades, so that a count that was dear is tried again.
constexpr double kRowLearning = 0.1;
constexpr double kRowForgetting = 0.001;

}  // namespace

CostModel::CostModel(ModelCost model, const KernelRates& rates) : model_(std::move(model)) {
  prices_[kLayer] = kLoopsPerLayer / rates.loops_per_second;
  prices_[kWeightByte] = prices_[kCacheByte] = 1 / rates.bytes_per_second;
  prices_[kMatrixOperation] = 1 / rates.matrix_operations_per_second;
  prices_[kKeyOperation] = 1 / rates.attention_operations_per_second;
  prices_[kLogit] = kBytesPerLogit / rates.bytes_per_second;
  first_prices_ = prices_;
  row_factors_.fill(1);
  for (int unit = 0; unit < kUnits; ++unit) doubt_[unit][unit] = kFirstDoubt * kFirstDoubt;
}

StepWork CostModel::with(StepWork work, const RowRun& run) const {
  work.rows += run.rows;
  work.read_rows += run.read_rows();
  work.attention += model_.attention(run);
  return work;
}

StepWork CostModel::with_streams(StepWork work, int count, int position) const {
  const Load each = model_.attention({position, 1, 0});
  work.rows += count;
  work.read_rows += count;
  work.attention += {count * each.bytes, count * each.operations};
  return work;
}

StepWork CostModel::with_extra_row(StepWork work, int position, bool branch) const {
  const double bytes = work.attention.bytes;
  work = with(work, {position, 1, 0});
  if (!branch) work.attention.bytes = bytes + static_cast<double>(model_.state_bytes());
  return work;
}

CostModel::ByUnit CostModel::break_down(const StepWork& work) const {
  ByUnit spent{};
  // A matrix product fetches weights while it computes: the slower of the two hides most of the
  // other.
  for (const Load& load : {model_.trunk(work.rows), model_.readout(work.read_rows)}) {
    const double reading = load.bytes * prices_[kWeightByte];
    const double computing = load.operations * prices_[kMatrixOperation];
    const double both = std::hypot(reading, computing);
    if (both == 0) continue;
    spent[kWeightByte] += reading * reading / both;
    spent[kMatrixOperation] += computing * computing / both;
  }
  spent[kLayer] = model_.layers() * prices_[kLayer];
  spent[kCacheByte] = work.attention.bytes * prices_[kCacheByte];
  spent[kKeyOperation] = work.attention.operations * prices_[kKeyOperation];
  spent[kLogit] = prices_[kLogit] * work.read_rows * model_.vocab_size();
  return spent;
}

double CostModel::seconds(const StepWork& work) const {
  const ByUnit spent = break_down(work);
  return std::reduce(spent.begin(), spent.end()) * row_factor(work.rows);
}

int CostModel::rows_within(double limit, const StepWork& work, RowRun run) const {
  int fitting = 0;
  for (int too_many = run.rows + 1; too_many - fitting > 1;) {
    if (seconds(with(work, run)) <= limit) {
      fitting = run.rows;
    } else {
      too_many = run.rows;
    }
    run.rows = std::midpoint(fitting, too_many);
  }
  return fitting;
}

// A Kalman filter on the prices' logarithms. A price takes blame for the error by its share of the
// step's time and by how much is unknown about it, so a few unlike steps tell the prices apart.
void CostModel::learn(const StepWork& work, double measured_seconds) {
  ByUnit shares = break_down(work);
  const double predicted = std::reduce(shares.begin(), shares.end());
  if (predicted == 0) return;
  for (double& share : shares) share /= predicted;
  const double error = std::log(std::clamp(measured_seconds / predicted / row_factor(work.rows),
                                           1 / kLargestSurprise, kLargestSurprise));
  for (double& factor : row_factors_) factor += kRowForgetting * (1 - factor);
  if (work.rows > 1 && work.rows <= kFewRows) {
    double& factor = row_factors_[work.rows];
    factor =
        std::clamp(factor * std::exp(kRowLearning * error), 1 / kLargestSurprise, kLargestSurprise);
  }

  const auto weigh = [&](const ByUnit& values) {
    return std::inner_product(shares.begin(), shares.end(), values.begin(), 0.0);
  };
  ByUnit blame{};
  std::ranges::transform(doubt_, blame.begin(), weigh);
  const double variance = weigh(blame) + kStepNoise * kStepNoise;
  for (int unit = 0; unit < kUnits; ++unit) {
    prices_[unit] =
        std::clamp(prices_[unit] * std::exp(error * blame[unit] / variance),
                   first_prices_[unit] / kLargestDrift, first_prices_[unit] * kLargestDrift);
    for (int other = 0; other < kUnits; ++other) {
      doubt_[unit][other] -= blame[unit] * blame[other] / variance;
    }
    doubt_[unit][unit] += kDrift * kDrift * shares[unit] * shares[unit];
  }
}

}  // namespace tandem
