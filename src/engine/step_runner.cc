#include "engine/step_runner.h"

#include <algorithm>
#include <limits>

namespace tandem {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
// A step counts as stuck once it has taken this long, and this many times what was expected.
constexpr double kStuckSeconds = 30;
constexpr double kStuckFactor = 20;

}  // namespace

StepRunner::StepRunner(Cpu& cpu, Model& model, const SchedulerOptions& options, CostModel costs,
                       Clock clock)
    : cpu_(cpu),
      model_(model),
      scheduler_(options, std::move(costs)),
      clock_(std::move(clock)),
      stuck_after_(kNever) {
  for (int thread = 0; thread < cpu.threads(); ++thread) {
    samplers_.emplace_back(cpu, arena_, model.vocab_size());
  }
  read_rows_.reserve(scheduler_.max_rows());
}

void StepRunner::add(std::shared_ptr<Job> job) {
  job->id = next_id_++;
  scheduler_.add(*jobs_.emplace_back(std::move(job)));
}

StepReport StepRunner::step() {
  StepReport report;
  remove_ended();
  if (!idle()) run(report);
  const double start = now();
  remove_ended();
  report.removal_seconds = now() - start;
  report.running = scheduler_.running();
  report.waiting = scheduler_.waiting();
  report.kv_tokens_in_use = std::int64_t{scheduler_.pool().pages_in_use()} * kPageTokens;
  report.kv_tokens_cached = std::int64_t{scheduler_.pool().cached_pages()} * kPageTokens;
  report.preemptions = scheduler_.preemptions();
  return report;
}

void StepRunner::run(StepReport& report) {
  const double start = now();
  const Step& step = scheduler_.schedule();
  report.decode_rows = scheduler_.decode_rows();
  report.prefill_rows = static_cast<int>(step.rows.size()) - report.decode_rows;
  report.expected_seconds = scheduler_.expected_seconds();
  for (const Step::Row& row : step.rows) report.started_sequences += job_of(row).start(start);
  stuck_after_ = start + std::max(kStuckSeconds, kStuckFactor * report.expected_seconds);

  report.schedule_seconds = now() - start;
  model_.forward(step);
  report.forward_seconds = now() - start - report.seconds();
  sample(step);
  report.sampling_seconds = now() - start - report.seconds();

  stuck_after_ = kNever;
  scheduler_.learn(report.seconds());
}

void StepRunner::sample(const Step& step) {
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
