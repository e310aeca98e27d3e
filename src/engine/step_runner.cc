#include "engine/step_runner.h"

#include <algorithm>

namespace tandem {

StepRunner::StepRunner(Cpu& cpu, Model& model, const SchedulerOptions& options)
    : cpu_(cpu), model_(model), scheduler_(options) {
  for (int thread = 0; thread < cpu.threads(); ++thread) {
    samplers_.emplace_back(cpu, arena_, model.vocab_size());
  }
  read_rows_.reserve(options.max_rows());
}

void StepRunner::add(std::shared_ptr<Job> job) {
  job->id = next_id_++;
  scheduler_.add(*jobs_.emplace_back(std::move(job)));
}

void StepRunner::step() {
  remove_ended();
  if (idle()) return;
  const Step& step = scheduler_.schedule();
  model_.forward(step);

  read_rows_.clear();
  std::ranges::copy_if(step.rows, std::back_inserter(read_rows_), &Step::Row::read);
  const int count = static_cast<int>(read_rows_.size());
  for (int first = 0; first < count; first += Model::kLogitRows) {
    const Tensor logits = model_.logits(first, std::min(Model::kLogitRows, count - first));
    cpu_.pool().for_each(logits.rows, [&](int index, int thread) {
      const Step::Row& row = read_rows_[first + index];
      job_of(row).read_logits(row.position, logits.row(index), samplers_[thread]);
    });
  }
  for (const Step::Row& row : read_rows_) {
    if (row.position + 1 == job_of(row).known()) job_of(row).advance();
  }
  remove_ended();
}

void StepRunner::abort_all(const std::string& error) {
  for (const auto& job : jobs_) job->abort(error);
}

Job& StepRunner::job_of(const Step::Row& row) const {
  return static_cast<Job&>(scheduler_.sequence_of(row));
}

void StepRunner::remove_ended() {
  std::erase_if(jobs_, [&](const std::shared_ptr<Job>& job) {
    if (!job->ended()) return false;
    scheduler_.remove(*job);
    return true;
  });
}

}  // namespace tandem
