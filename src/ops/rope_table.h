#pragma once

// From a RoPE configuration to the angles of a position.

#include <span>
#include <variant>
#include <vector>

namespace tandem {

struct LinearScaling {
  double factor = 1;

  bool operator==(const LinearScaling&) const = default;
};

struct DynamicScaling {
  double factor = 1;
  double stretch = 1;  // the context's length over the trained one, and at least 1

  bool operator==(const DynamicScaling&) const = default;
};

struct Llama3Scaling {
  double factor = 1;
  double low_frequency_factor = 1;
  double high_frequency_factor = 4;
  double original_length = 0;

  bool operator==(const Llama3Scaling&) const = default;
};

struct YarnScaling {
  double factor = 1;
  double original_length = 0;
  double fast_turns = 32;  // a pair that turns more often in the original length is left alone
  double slow_turns = 1;   // and one that turns less often is slowed by the whole factor
  bool truncate = true;

  bool operator==(const YarnScaling&) const = default;
};

struct LongRopeScaling {
  std::vector<double> factors;  // for each pair

  bool operator==(const LongRopeScaling&) const = default;
};

// Only the first pairs turn, at the frequencies that they have in the whole head.
struct ProportionalScaling {
  int pairs = 0;
  double factor = 1;

  bool operator==(const ProportionalScaling&) const = default;
};

struct RopeSpec {
  int size = 0;  // of the part of a head that turns
  double theta = 10000;
  std::variant<LinearScaling, DynamicScaling, Llama3Scaling, YarnScaling, LongRopeScaling,
               ProportionalScaling>
      scaling;
  double amplitude = 1;  // of the cosines and sines
  int lag = 0;           // the angles are those of a position so much earlier

  bool operator==(const RopeSpec&) const = default;
};

class RopeTable {
 public:
  explicit RopeTable(const RopeSpec& spec);

  // Writes the position's cosines, then its sines.
  void write_angles(int position, std::span<float> out) const;

 private:
  std::vector<float> frequencies_;  // each pair's angle per position
  float amplitude_;
  int lag_;
};

}  // namespace tandem
