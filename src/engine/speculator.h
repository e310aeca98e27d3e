#pragma once

#include <optional>
#include <span>

#include "engine/batch.h"
#include "engine/draft_counts.h"
#include "engine/engine.h"

namespace tandem {

class CacheBytes;

// A step, as far as extra rows have to fit into it.
struct StepRoom {
  StepWork decoding;
  int position = 0;             // a decoding row's, on average
  double limit = 0;             // seconds
  bool beside_prompts = false;  // an extra row's time is then taken from them
  int rows_under_way = 0;       // extra ones, in other steps
  double drafting_seconds = 0;  // in a recent step, on average
};

// What has become of a sequence's extra rows.
struct Verdict {
  std::span<const int> rows;  // those that are kept, counted from its decoding row
  // As PagePool::keep_states takes them, or none if there were no extra rows.
  std::span<const StateId> states;
  std::span<const StateId> lent_states;
  ByDrafter<DraftCount> counts{};
};

// The rows of a step that a sequence has kept.
struct KeptRows {
  const Sequence* sequence = nullptr;
  int position = 0;           // of the first
  std::span<const int> rows;  // in the step
  bool sampled = false;       // else they end inside its prompt
  bool goes_on = false;       // it has sampled, and has room for more than one further token
  std::span<const TokenId> jump_forward;  // what its grammar says comes next
};

// All that the engine knows of speculative decoding: a decoding row may be followed by extra rows,
// which are taken back unless their tokens are those that the sampler picks. This class adds none.
class Speculator {
 public:
  virtual ~Speculator() = default;

  virtual bool active() const { return false; }
  // Those that go by the model's page ids.
  virtual void list_caches(CacheBytes& /*caches*/) const {}
  // The request lasts until close().
  virtual void open(const Sequence& /*sequence*/, const Request& /*request*/) {}
  virtual void close(const Sequence& /*sequence*/) {}

  // While a step is scheduled: once, and then behind each of those sequences' rows.
  virtual void plan(std::span<Sequence* const> /*decoding*/, const CostModel& /*costs*/,
                    const StepRoom& /*room*/) {}
  virtual void add_rows(Batch& /*batch*/, Sequence& /*sequence*/, const CostModel& /*costs*/,
                        PagePool& /*pool*/) {}

  // For each token that is sampled: the extra row that has it, if any, counted from the decoding
  // row. Several threads may call it, for different sequences.
  virtual std::optional<int> follow(const Sequence& /*sequence*/, TokenId /*token*/) {
    return std::nullopt;
  }
  // Once the sequence has its `sampled` new tokens. Moves it past the extra rows that were
  // followed, and takes back the others. The result lasts until the next call.
  virtual Verdict keep(const Batch& /*batch*/, Sequence& /*sequence*/, int /*sampled*/,
                       PagePool& /*pool*/) {
    return {};
  }
  virtual void end_step(const Batch& /*batch*/, PagePool& /*pool*/) {}

  // After each step, with Model::hidden_states(), to prepare the extra rows of the next.
  virtual void propose(std::span<const KeptRows> /*kept*/, const Tensor& /*hidden_states*/,
                       const CostModel& /*costs*/, const StepRoom& /*room*/) {}
};

}  // namespace tandem
