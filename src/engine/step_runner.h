#pragma once

#include <memory>
#include <vector>

#include "engine/job.h"
#include "engine/scheduler.h"
#include "model/model.h"
#include "sampling/sampler.h"

namespace tandem {

// Schedules, runs and samples one step at a time. It has no thread or clock of its own.
class StepRunner {
 public:
  StepRunner(Cpu& cpu, Model& model, const SchedulerOptions& options);

  // Jobs' sequence ids count up from 0, in the order in which they are added.
  void add(std::shared_ptr<Job> job);
  bool idle() const { return jobs_.empty(); }
  void step();
  // Ends every job with an error. After a step has thrown, nothing else may be called.
  void abort_all(const std::string& error);

  const Scheduler& scheduler() const { return scheduler_; }

 private:
  Job& job_of(const Step::Row& row) const;
  void remove_ended();

  Cpu& cpu_;
  Model& model_;
  Scheduler scheduler_;
  Arena arena_;
  std::vector<Sampler> samplers_;  // one for each thread
  std::vector<std::shared_ptr<Job>> jobs_;
  std::vector<Step::Row> read_rows_;
  std::uint64_t next_id_ = 0;
};

}  // namespace tandem
