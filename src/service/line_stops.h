#pragma once

#include <optional>
#include <string_view>

namespace tandem {

// How an editor keeps a suggestion short. Zero turns each off.
struct LineLimits {
  int least_indent = 0;  // in blanks, of each line after the first
  double seconds = 0;    // from the first token; the line that is being written is finished

  bool any() const { return least_indent > 0 || seconds > 0; }
};

// Cuts one stream of text where it passes those limits.
class LineStops {
 public:
  explicit LineStops(LineLimits limits) : limits_(limits) {}

  // Returns the part of `piece` before the cut.
  std::string_view push(std::string_view piece);
  bool stopped() const { return stopped_; }

 private:
  LineLimits limits_;
  std::optional<double> start_;
  std::optional<int> indent_;  // so far, while a line has only blanks
  bool stopped_ = false;
};

}  // namespace tandem
