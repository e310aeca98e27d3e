#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "ops/matrix.h"

namespace tandem {

// Which formats a model's matrices are packed in.
class FormatCensus {
 public:
  void add(const StoredMatrix& stored, WeightFormat asked);

  std::set<WeightFormat> formats() const;
  WeightFormat largest() const;
  // Such as "Q4_K 71%, Q6_K 29%", by bytes.
  std::string describe() const;
  // What it costs that some quantized matrices cannot stay as they are stored, if there are any.
  std::optional<std::string> describe_widened() const;

 private:
  std::array<std::int64_t, kPackedFormats> bytes_{};
  std::set<std::string, std::less<>> widened_types_;
  double widened_from_bytes_ = 0;
  double widened_to_bytes_ = 0;
};

}  // namespace tandem
