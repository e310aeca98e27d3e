#pragma once

#include <memory>

#include "text/tokenizer.h"

namespace tandem {

// A checkpoint's tokenizer, loaded on first use and shared by all copies. So a process reads it at
// most once, and one that only handles tokens needs none. Any thread may call it.
class LazyTokenizer {
 public:
  explicit LazyTokenizer(Checkpoint checkpoint);

  // Throws an Error if it cannot be loaded. The result lives as long as any copy of this object.
  const Tokenizer& get() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace tandem
