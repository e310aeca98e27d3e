#pragma once

#include <array>
#include <optional>

#include "model/trunk.h"
#include "ops/logit_row.h"

namespace tandem {

// Turns a Step into logits.
class Model {
 public:
  // Logits come in blocks of at most this many rows, so that scoring a prompt takes little memory.
  static constexpr int kLogitRows = 64;

  virtual ~Model() = default;

  virtual int vocab_size() const = 0;
  // The first of `tokens` whose own weights are not finite.
  virtual std::optional<TokenId> find_broken(std::span<const TokenId> /*tokens*/) {
    return std::nullopt;
  }
  // As in a Trunk. The rest is about the step that finished last, until another starts.
  virtual void start(const Step& step) = 0;
  virtual std::optional<RemoteCost> finish(const Step& step) = 0;
  virtual void pause() {}
  virtual void list_caches(CacheBytes& /*caches*/) const {}
  void forward(const Step& step) {
    start(step);
    while (!finish(step)) pause();
  }
  // The logits of some of its read rows, counted among those, as far as `rows` ask for them. Valid,
  // and the caller's to overwrite, until the next call. A row whose arithmetic has broken down
  // holds a NaN.
  virtual HostTensor read_logits(int first, std::span<LogitRow> rows) = 0;
  HostTensor logits(int first, int count) {
    std::array<LogitRow, kLogitRows> whole;
    return read_logits(first, std::span(whole).first(count));
  }
  // Those of the HiddenStateRequest, with a row for each of the step's.
  virtual Tensor hidden_states() const { return {}; }
};

}  // namespace tandem
