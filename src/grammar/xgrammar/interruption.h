#pragma once

#include <atomic>

namespace tandem {

// While one lives, XGrammar's parser throws on this thread once the flag is set.
class Interruptible {
 public:
  explicit Interruptible(const std::atomic<bool>& flag);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();
};

}  // namespace tandem
