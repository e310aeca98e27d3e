#include "text/lazy_tokenizer.h"

#include <mutex>

namespace tandem {

struct LazyTokenizer::State {
  explicit State(Checkpoint source) : checkpoint(std::move(source)) {}

  Checkpoint checkpoint;
  std::mutex mutex;
  std::optional<Tokenizer> tokenizer;
};

LazyTokenizer::LazyTokenizer(Checkpoint checkpoint)
    : state_(std::make_shared<State>(std::move(checkpoint))) {}

const Tokenizer& LazyTokenizer::get() const {
  const std::scoped_lock lock(state_->mutex);
  if (!state_->tokenizer) state_->tokenizer.emplace(state_->checkpoint);
  return *state_->tokenizer;
}

}  // namespace tandem
