#pragma once

#include <cstddef>

#include "base/error.h"

namespace tandem::jinja {

inline constexpr std::size_t kMaxTextBytes = 32 << 20;
inline constexpr std::size_t kLongestName = 128;
// Of lists and dicts inside one another, and of the template's own syntax.
inline constexpr int kMaxNesting = 200;
// Of statements and expressions in progress, across macro calls.
inline constexpr int kMaxDepth = 1000;
// Making a string or a dict entry takes a few allocations.
inline constexpr std::size_t kStepsPerAllocation = 4;

// The work that one rendering may still do. Whatever takes time or memory spends it.
class Budget {
 public:
  static constexpr std::size_t kDefaultSteps = 16 << 20;

  explicit Budget(std::size_t steps = kDefaultSteps) : bytes_left_(steps * kBytesPerStep) {}

  void spend_steps(std::size_t steps) { spend_bytes(steps * kBytesPerStep); }
  void spend_bytes(std::size_t bytes) {
    if (bytes > bytes_left_) fail("the template takes too many steps");
    bytes_left_ -= bytes;
  }
  // For work that decodes each character, or allocates for each.
  void spend_characters(std::size_t count) { spend_bytes(count * kBytesPerCharacter); }

 private:
  static constexpr std::size_t kBytesPerStep = 32;
  static constexpr std::size_t kBytesPerCharacter = 4;

  std::size_t bytes_left_;
};

// Counts one level of recursion while it lives.
class DepthGuard {
 public:
  DepthGuard(int& depth, int limit) : depth_(depth) {
    if (depth_ >= limit) fail("the template is nested too deeply");
    ++depth_;
  }
  DepthGuard(const DepthGuard&) = delete;
  DepthGuard& operator=(const DepthGuard&) = delete;
  ~DepthGuard() { --depth_; }

 private:
  int& depth_;
};

}  // namespace tandem::jinja
