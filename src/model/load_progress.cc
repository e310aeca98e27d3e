#include "model/load_progress.h"

#include <fmt/core.h>

#include <cmath>

namespace tandem {

std::optional<std::string> LoadProgress::add_layer(double now) {
  constexpr double kSecondsBetweenLines = 2;
  if (++loaded_ == layers_ || now - told_ < kSecondsBetweenLines) return std::nullopt;
  told_ = now;
  return fmt::format("loading: {} of {} layers ({}%), about {} s left", loaded_, layers_,
                     100 * loaded_ / layers_,
                     std::ceil((now - started_) / loaded_ * (layers_ - loaded_)));
}

}  // namespace tandem
