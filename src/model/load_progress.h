#pragma once

#include <optional>
#include <string>

namespace tandem {

// Words an occasional line on how far the layers have loaded. Times are in seconds.
class LoadProgress {
 public:
  LoadProgress(int layers, double now) : layers_(layers), started_(now), told_(now) {}

  // Counts a layer. Gives a line if the last one is a while ago, and there is more to come.
  std::optional<std::string> add_layer(double now);

 private:
  int layers_;
  int loaded_ = 0;
  double started_;
  double told_;
};

}  // namespace tandem
