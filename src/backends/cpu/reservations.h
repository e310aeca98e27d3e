#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include "base/check.h"
#include "ops/backend.h"

namespace tandem {

// The kernels that need memory of their own, one for each shape that has been asked for.
template <typename Kernel, typename Shape>
class Reservations {
 public:
  // A Kernel is made from `context`, the shape and the rows.
  Scratch add(const Shape& shape, int max_rows, auto&... context) {
    const auto known = std::ranges::find(keys_, std::pair(shape, max_rows));
    const Scratch scratch{static_cast<int>(known - keys_.begin())};
    if (known == keys_.end()) {
      kernels_.emplace_back(context..., shape, max_rows);
      keys_.emplace_back(shape, max_rows);
    }
    return scratch;
  }

  Kernel& get(Scratch scratch, int rows) {
    TANDEM_ASSERT(rows <= keys_[static_cast<int>(scratch)].second);
    return kernels_[static_cast<int>(scratch)];
  }

 private:
  std::vector<std::pair<Shape, int>> keys_;
  std::deque<Kernel> kernels_;
};

}  // namespace tandem
