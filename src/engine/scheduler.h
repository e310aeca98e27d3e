#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "cache/page_pool.h"
#include "engine/cost_model.h"
#include "engine/draft_budget.h"
#include "engine/draft_rows.h"
#include "model/step.h"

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
  TimeTarget streaming;        // for a step that ends in a token for someone
  TimeTarget prompts_only;
  DraftLimits drafts;

  int max_rows() const { return max_prefill_rows + max_sequences + drafts.max_rows; }
};

// Fills steps that close the gap between known and computed tokens: a row for each decoding
// sequence and the drafts that pay, then prompts until the time target, shortest first. When pages
// run out, the youngest sequence gives up its own and waits to be recomputed. Every sequence must
// fit in the pool alone.
class Scheduler {
 public:
  // After others have gone before it in this many steps, the oldest prompt goes first.
  static constexpr int kPatience = 3;

  Scheduler(const SchedulerOptions& options, CostModel costs);

  // The sequence stays the caller's, and must stay in place until it is removed.
  void add(Sequence& sequence);
  void remove(Sequence& sequence);
  bool idle() const { return sequences_.empty(); }

  // The caller must run the step before it changes anything else here.
  const Step& schedule();
  // The rest is about the step that was scheduled last.
  Sequence& sequence_of(const Step::Row& row) const { return *scheduled_[row.sequence]; }
  int decode_rows() const { return decoding_work_.rows; }
  int draft_rows() const { return first_prompt_row_ - decode_rows(); }
  // Once it has run: see DraftRows.
  void keep(Sequence& sequence, int node) { drafts_.keep(sequence, node); }
  void end_step() { drafts_.end_step(); }
  // How much to draft for the next one.
  Appetite appetite() const { return budget_.appetite(costs_, draft_room()); }
  double expected_seconds() const { return costs_.seconds(work_); }
  void learn(double measured_seconds) { costs_.learn(work_, measured_seconds); }
  // That time comes on top of a step's own, and counts against its target.
  void learn_drafting(double seconds);

  const SchedulerOptions& options() const { return options_; }
  const PagePool& pool() const { return pool_; }
  int running() const { return running_; }
  int waiting() const { return static_cast<int>(sequences_.size()) - running_; }
  std::uint64_t preemptions() const { return preemptions_; }

 private:
  void make_room();
  void release(Sequence& sequence);
  void add_decoding();
  DraftRoom draft_room() const;
  double limit_of(const TimeTarget& target, double without_prompts) const;
  void rank_prompts();
  void add_prompts();
  bool admit(Sequence& sequence);
  void skip_to(Sequence& sequence, int position);
  void add_rows(Sequence& sequence, int count);

  SchedulerOptions options_;
  CostModel costs_;
  PagePool pool_;
  DraftBudget budget_;
  DraftRows drafts_;
  std::vector<Sequence*> sequences_;  // oldest first
  int running_ = 0;
  int oldest_prompt_passed_ = 0;  // in this many steps since it last went first
  bool prompts_blocked_ = false;  // all of them wait for room, and lose nothing to drafts
  double drafting_seconds_ = 0;
  std::uint64_t preemptions_ = 0;

  std::vector<Sequence*> decoding_;
  std::vector<Sequence*> prompts_;
  std::vector<Sequence*> scheduled_;
  Step step_;
  StepWork work_;
  StepWork decoding_work_;  // without drafts
  int first_prompt_row_ = 0;
};

}  // namespace tandem
