#include "service/line_stops.h"

#include "base/clock.h"

namespace tandem {

std::string_view LineStops::push(std::string_view piece) {
  if (!limits_.any()) return piece;
  const double now = steady_seconds();
  if (!start_) start_ = now;
  const bool is_late = limits_.seconds > 0 && now - *start_ > limits_.seconds;
  std::size_t kept = 0;
  for (; kept < piece.size() && !stopped_; ++kept) {
    const char letter = piece[kept];
    if (indent_ && (letter == ' ' || letter == '\t')) {
      ++*indent_;
      continue;
    }
    stopped_ = indent_ && *indent_ < limits_.least_indent;
    if (stopped_) break;
    indent_ = letter == '\n' ? std::optional(0) : std::nullopt;
    stopped_ = letter == '\n' && is_late;
  }
  return piece.substr(0, kept);
}

}  // namespace tandem
