#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "engine/job.h"
#include "engine/scheduler.h"
#include "engine/step_report.h"
#include "model/model.h"
#include "sampling/sampler.h"

namespace tandem {

// Schedules, starts, samples and times steps. It has no thread of its own.
class StepRunner {
 public:
  StepRunner(Cpu& cpu, Model& model, const SchedulerOptions& options, CostModel costs,
             Speculator speculator = {}, Clock clock = steady_seconds);

  // Jobs' sequence ids count up from 0, in the order in which they are added.
  void add(std::shared_ptr<Job> job);
  bool idle() const { return jobs_.empty(); }
  // Starts a step if one can start, and ends the oldest if it has run. Gives nothing, after a short
  // pause at most, while that one is with other ranks.
  std::optional<StepReport> step();
  // Ends every job with an error. After a step has thrown, nothing else may be called.
  void abort_all(const std::string& error);

  const Scheduler& scheduler() const { return scheduler_; }
  // Any thread may call these two.
  double now() const { return clock_(); }
  // Whether a step has been running for far longer than it can reasonably take.
  bool stuck() const { return now() > stuck_after_; }

 private:
  bool start_step();
  std::optional<StepReport> finish_step();
  void expect(double seconds);
  void sample(const Step& step);
  void sample_block(const Tensor& logits, int first, int index, Sampler& sampler);
  void settle(const Step& step, StepReport& report);
  // Of the oldest step.
  Job& job_of(const Step::Row& row) const;
  void remove_ended();

  Cpu& cpu_;
  Model& model_;
  Scheduler scheduler_;
  Speculator speculator_;
  Clock clock_;
  std::atomic<double> stuck_after_;
  double expected_seconds_ = 0;      // of the steps under way
  std::vector<StepReport> reports_;  // by slot
  Arena arena_;
  std::vector<Sampler> samplers_;  // one for each thread
  std::vector<std::shared_ptr<Job>> jobs_;
  std::vector<Step::Row> read_rows_;
  // A draft that reaches past a block of logits: the read rows of its root, and of the next to
  // take.
  struct Walk {
    int root = 0;
    int next = -1;
  };
  Walk interrupted_;
  Walk resumed_;
  std::vector<int> kept_rows_;
  std::vector<Progress> progress_;
  std::vector<std::pair<Job*, std::size_t>> constrained_;  // with their places in `progress_`
  std::uint64_t next_id_ = 0;
};

}  // namespace tandem
