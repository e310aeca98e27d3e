#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "model/step.h"
#include "ops/tensor.h"

namespace tandem {

class CacheBytes;

// The hidden states that are wanted of a model besides its logits.
struct HiddenStateRequest {
  enum Final { kNone, kOfReadRows, kOfAllRows };

  Final final = kNone;        // behind the final norm
  std::vector<int> entering;  // before that, side by side, those that enter these layers
  int extra_columns = 0;      // of the rows, which follow the final state as they are

  int width(int hidden_size) const {
    return extra_columns +
           hidden_size * (static_cast<int>(entering.size()) + (final != kNone ? 1 : 0));
  }
};

struct ModelOptions {
  Formats formats;
  int max_rows = 0;  // in one step
  std::vector<CacheGroup> cache;
  int states = 0;
  HiddenStateRequest hidden_states;
};

// What a step has cost beyond the caller's own time.
struct RemoteCost {
  double seconds = 0;
  std::int64_t sent_bytes = 0;
};

// Runs a model's layers over steps, here or on several ranks. Steps finish in the order in which
// they start, and each layer sees them in that order.
class Trunk {
 public:
  struct Output {
    // Behind the model's last layer only the rows that are read, unless all are asked for.
    Tensor hidden;
    Tensor entering;  // HiddenStateRequest::entering, for every row
    RemoteCost cost;
  };

  virtual ~Trunk() = default;

  // It has read the page tables when it returns. It may work in both tensors, which have room for
  // a step's most rows.
  virtual void start(const Step& step, const Tensor& hidden, const Tensor& entering) = 0;
  // Takes the oldest step, and gives nothing while that is under way. The output lasts until the
  // next call of either function.
  virtual std::optional<Output> finish(const Step& step) = 0;
  // Lets a moment pass, when there is nothing to do but to call finish() again.
  virtual void pause() {}
  // Of the layers in this process.
  virtual void list_caches(CacheBytes& /*caches*/) const {}
};

}  // namespace tandem
