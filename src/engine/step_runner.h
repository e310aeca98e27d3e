#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "cache/disk/disk_tier.h"
#include "engine/request_state.h"
#include "engine/scheduler.h"
#include "engine/step_report.h"
#include "model/model.h"
#include "ops/host.h"

namespace tandem {

// Schedules, starts, samples and times steps. It has no thread of its own.
class StepRunner {
 public:
  StepRunner(Host& host, Model& model, Speculator& speculator, const SchedulerOptions& options,
             CostModel costs, Clock clock = steady_seconds,
             std::unique_ptr<DiskTier> disk = nullptr);

  // For the thread that will call it from now on.
  void adopt_caller() { host_.pool().adopt_caller(); }
  // Requests' sequence ids count up from 0, in the order in which they are added.
  void add(std::shared_ptr<RequestState> request);
  bool idle() const { return requests_.empty() && (!disk_ || disk_->idle()); }
  // Starts a step if one can start, and ends the oldest if it has run. Gives nothing, after a short
  // pause at most, while that one is with other ranks, or while all requests wait for masks.
  std::optional<StepReport> step();
  // Hands the disk all that it has yet to keep. No step may be under way.
  void flush() {
    if (disk_) disk_->flush(scheduler_.pool());
  }
  // Ends every request with an error, and lets go of it. No step may follow.
  void abort_all(const std::string& error);

  const Scheduler& scheduler() const { return scheduler_; }
  const DiskTier* disk() const { return disk_.get(); }
  // Any thread may call these two.
  double now() const { return clock_(); }
  // Whether a step has been running for far longer than it can reasonably take.
  bool stuck() const { return now() > stuck_after_; }

 private:
  // Among the read rows: a sequence's last known row, and the next one to sample from.
  struct Walk {
    int root = 0;
    int next = -1;
  };

  bool resume_held(double seconds);
  bool start_step();
  std::optional<StepReport> finish_step();
  void expect(double seconds);
  // Returns the seconds that it has waited for logits.
  double sample(const Step& step);
  void sample_block(const HostTensor& logits, int first, int index, Sampler& sampler);
  void settle(const Step& step, StepReport& report);
  // Of the oldest step.
  RequestState& request_of(const Step::Row& row) const;
  void remove_ended();
  void store_prefix(const Sequence& sequence);
  void tend_disk();

  Host& host_;
  Model& model_;
  Speculator& speculator_;
  Scheduler scheduler_;
  std::unique_ptr<DiskTier> disk_;  // may be null
  Clock clock_;
  std::atomic<double> stuck_after_;
  double expected_seconds_ = 0;      // of the steps under way
  std::vector<StepReport> reports_;  // by slot
  Arena arena_;
  std::vector<Sampler> samplers_;  // one for each thread
  std::vector<std::shared_ptr<RequestState>> requests_;
  std::vector<Step::Row> read_rows_;
  std::array<LogitRow, Model::kLogitRows> logit_rows_;  // of the block in hand
  Walk interrupted_;                                    // by the end of a block of logits
  Walk resumed_;
  std::vector<int> kept_rows_;
  std::vector<KeptRows> kept_;
  std::vector<std::pair<RequestState*, KeptRows*>> constrained_;
  MaskWait mask_wait_;  // of the step that is being sampled
  std::uint64_t next_id_ = 0;
};

}  // namespace tandem
