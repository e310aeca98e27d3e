#include "base/task_dealer.h"

#include <algorithm>

#include "base/numbers.h"

namespace tandem {

TaskDealer::TaskDealer(const ThreadPlacement& placement) {
  std::vector<KindThreads> kinds(placement.kinds().begin(), placement.kinds().end());
  if (kinds.empty()) kinds.push_back({.speed = 1, .end = placement.threads()});
  int speed_so_far = 0;
  for (const KindThreads& kind : kinds) {
    const int least = std::max(1, divide_up(speed_so_far, kind.speed));
    for (int thread = kind.first; thread < kind.end; ++thread) {
      speed_so_far += kind.speed;
      least_unclaimed_.push_back(least);
      speed_through_.push_back(speed_so_far);
    }
  }
}

}  // namespace tandem
