#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <utility>

#include "base/error.h"

namespace tandem::grammar {

// A budget has run out, or something has grown past its limit.
class TooLarge : public Error {
 public:
  TooLarge() : Error("it is too large") {}
};

// Nobody waits for the result any more.
class Interrupted : public std::exception {};

// Bounds the time and the memory of one job. It counts steps instead of reading a clock, so that a
// schema gives the same grammar under any load. A step stands for about 20 ns, or 4 bytes.
class Budget {
 public:
  explicit Budget(std::int64_t steps, std::function<bool()> should_stop = nullptr)
      : left_(steps), should_stop_(std::move(should_stop)) {}
  // For an attempt that may fail while the whole job goes on.
  Budget(std::int64_t steps, Budget& whole) : left_(steps), whole_(&whole) {}

  // Throws TooLarge or Interrupted.
  void spend(std::size_t steps) {
    constexpr std::size_t kStepsBetweenLooks = 1 << 14;
    if (whole_ != nullptr) whole_->spend(steps);
    left_ -= static_cast<std::int64_t>(steps);
    if (left_ < 0) throw TooLarge();
    since_look_ += steps;
    if (!should_stop_ || since_look_ < kStepsBetweenLooks) return;
    since_look_ = 0;
    if (should_stop_()) throw Interrupted();
  }

 private:
  std::int64_t left_;
  Budget* whole_ = nullptr;
  std::function<bool()> should_stop_;
  std::size_t since_look_ = 0;
};

}  // namespace tandem::grammar
