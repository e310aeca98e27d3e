#include "ops/rope_table.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/portable_math.h"

// Frequencies and angles are rounded to f32 where transformers rounds them. At long positions that
// rounding is part of what a model was trained with.

namespace tandem {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

double power(double base, double exponent) { return portable_exp(exponent * portable_log(base)); }

double plain_frequency(double theta, int size, int pair) {
  const float exponent = static_cast<float>(2 * pair) / static_cast<float>(size);
  return 1 / static_cast<float>(power(theta, exponent));
}

// The frequency of one pair, under each kind of scaling.
struct Frequency {
  const RopeSpec& spec;
  int pair;

  double plain() const { return plain_frequency(spec.theta, spec.size, pair); }
  double slowed(double factor, double share) const {
    share = std::clamp(share, 0.0, 1.0);
    return share * plain() / factor + (1 - share) * plain();
  }

  double operator()(const LinearScaling& linear) const { return plain() / linear.factor; }

  double operator()(const DynamicScaling& dynamic) const {
    if (pair == 0) return 1;
    const double growth = dynamic.factor * (dynamic.stretch - 1) + 1;
    return plain_frequency(spec.theta * power(growth, spec.size / (spec.size - 2.0)), spec.size,
                           pair);
  }

  double operator()(const Llama3Scaling& llama3) const {
    const double turns = llama3.original_length * plain() / kTurn;
    return slowed(llama3.factor, (llama3.high_frequency_factor - turns) /
                                     (llama3.high_frequency_factor - llama3.low_frequency_factor));
  }

  double operator()(const YarnScaling& yarn) const {
    const auto pair_that_turns = [&](double turns) {
      return spec.size * portable_log(yarn.original_length / (turns * kTurn)) /
             (2 * portable_log(spec.theta));
    };
    double low = pair_that_turns(yarn.fast_turns);
    double high = pair_that_turns(yarn.slow_turns);
    low = std::max(yarn.truncate ? std::floor(low) : low, 0.0);
    high = std::min(yarn.truncate ? std::ceil(high) : high, spec.size - 1.0);
    return slowed(yarn.factor, (pair - low) / (high == low ? 0.001 : high - low));
  }

  double operator()(const LongRopeScaling& longrope) const {
    return plain() / longrope.factors[pair];
  }

  double operator()(const ProportionalScaling& proportional) const {
    return pair < proportional.pairs ? plain() / proportional.factor : 0;
  }
};

}  // namespace

RopeTable::RopeTable(const RopeSpec& spec)
    : amplitude_(static_cast<float>(spec.amplitude)), lag_(spec.lag) {
  for (int pair = 0; pair < spec.size / 2; ++pair) {
    frequencies_.push_back(static_cast<float>(std::visit(Frequency{spec, pair}, spec.scaling)));
  }
}

void RopeTable::write_angles(int position, std::span<float> out) const {
  for (std::size_t i = 0; i < frequencies_.size(); ++i) {
    const CosSin angle = portable_cos_sin(static_cast<float>(position - lag_) * frequencies_[i]);
    out[i] = static_cast<float>(angle.cos) * amplitude_;
    out[i + frequencies_.size()] = static_cast<float>(angle.sin) * amplitude_;
  }
}

}  // namespace tandem
