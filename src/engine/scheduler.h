#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "cache/page_pool.h"
#include "engine/batch.h"
#include "engine/cost_model.h"
#include "engine/speculator.h"

namespace tandem {

// How long a step may take.
struct TimeTarget {
  double seconds = std::numeric_limits<double>::infinity();
  // Or this many times as long as it would without prompts, if that is longer: a step that is slow
  // anyway has to carry enough of a prompt to pay for reading the weights.
  double stretch = 1;
  double passes = 0;  // or as long as it takes to read all weights this many times

  double limit(double without_prompts, const CostModel& costs) const {
    return std::max({seconds, stretch * without_prompts, passes * costs.all_weights_seconds()});
  }
};

struct SchedulerOptions {
  PagePoolOptions cache;
  int max_prefill_rows = 512;  // in one step
  int max_sequences = 256;     // running at once
  TimeTarget streaming;        // for a step with decode rows, or a prompt's last
  TimeTarget prompts_only;
  int max_extra_rows = 0;  // a Speculator's, in all steps that are under way
  int stages = 1;          // of the pipeline, each of which can work on a step of its own

  // One more than there are stages hides the transfers between them.
  int most_steps() const { return stages == 1 ? 1 : stages + 1; }
  int max_rows() const { return max_prefill_rows + max_sequences + max_extra_rows; }
};

// Continuous batching with chunked prefill. It fills steps that close the gap between known and
// computed tokens: a row for each decoding sequence and the extra rows that pay, then prompts until
// the time target, by priority and then shortest first. When pages run out, the youngest of the
// least urgent sequences gives up its own and waits to be recomputed. Every sequence must fit in
// the pool alone.
//
// Several steps can be under way. Every layer sees them in order, so one may read what the one
// before writes. A sequence that they name keeps all of its pages in the first cache group.
class Scheduler {
 public:
  // After others have gone before it in this many steps, the oldest prompt goes first.
  static constexpr int kPatience = 3;

  Scheduler(const SchedulerOptions& options, CostModel costs, Speculator& speculator);

  // The sequence stays the caller's, and must stay in place until it is removed.
  void add(Sequence& sequence);
  // Returns false while a step names it. It gets no more rows, and has to be removed again.
  bool remove(Sequence& sequence);
  bool idle() const { return sequences_.empty(); }

  // Null if no step can start before an earlier one has ended. The caller must start it at once.
  const Batch* schedule();
  int steps_under_way() const { return under_way_; }
  const Batch& oldest() const { return batches_[oldest_]; }
  // Once the oldest has run: for each sequence that it has given this many new tokens, and then
  // end_step(). The batch can still be read until the next is scheduled.
  Verdict keep(Sequence& sequence, int sampled);
  void end_step();
  // Serves for the step that is being filled, and afterwards as a guess at the next.
  StepRoom room_in(const Batch& batch) const;
  double expected_seconds(const Batch& batch) const { return costs_.seconds(batch.work); }
  void learn(const Batch& batch, double measured_seconds) {
    costs_.learn(batch.work, measured_seconds);
  }
  // Time between steps comes on top of their own, and counts against the target.
  void learn_overhead(double seconds);

  const SchedulerOptions& options() const { return options_; }
  const CostModel& costs() const { return costs_; }
  const PagePool& pool() const { return pool_; }
  PagePool& pool() { return pool_; }
  int running() const { return running_; }
  int waiting() const { return static_cast<int>(sequences_.size()) - running_; }
  std::uint64_t preemptions() const { return preemptions_; }
  // Slow. The pool can be checked only while no step with extra rows is under way.
  void check_invariants() const;

 private:
  bool make_room();
  Sequence& choose_victim() const;
  void release(Sequence& sequence);
  int sort_sequences();
  void add_decoding(Batch& batch);
  double limit_of(const TimeTarget& target, double without_prompts) const;
  void rank_prompts();
  void add_prompts(Batch& batch, bool beside_streams);
  bool admit(Sequence& sequence);
  void skip_to(Sequence& sequence, int position);
  void add_rows(Batch& batch, Sequence& sequence, int count);

  SchedulerOptions options_;
  CostModel costs_;
  PagePool pool_;
  Speculator& speculator_;
  std::vector<Batch> batches_;  // a ring
  int oldest_ = 0;
  int under_way_ = 0;
  std::uint64_t steps_ = 0;
  int extra_rows_under_way_ = 0;
  std::vector<Sequence*> sequences_;  // oldest first
  int running_ = 0;
  int oldest_prompt_passed_ = 0;  // in this many steps since it last went first
  bool prompts_blocked_ = false;  // all of them wait for room, and lose nothing to extra rows
  double overhead_seconds_ = 0;
  std::uint64_t preemptions_ = 0;

  std::vector<Sequence*> decoding_;
  std::vector<Sequence*> prompts_;
};

}  // namespace tandem
