#include "engine/step_runner.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace tandem {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
// A step counts as stuck once it has taken this long, and this many times what was expected.
constexpr double kStuckSeconds = 30;
constexpr double kStuckFactor = 20;

}  // namespace

StepRunner::StepRunner(Cpu& cpu, Model& model, const SchedulerOptions& options, CostModel costs,
                       Speculator speculator, Clock clock)
    : cpu_(cpu),
      model_(model),
      scheduler_(options, std::move(costs)),
      speculator_(std::move(speculator)),
      clock_(std::move(clock)),
      stuck_after_(kNever),
      reports_(options.most_steps()) {
  for (int thread = 0; thread < cpu.threads(); ++thread) {
    samplers_.emplace_back(cpu, arena_, model.vocab_size());
  }
  read_rows_.reserve(options.max_rows());
  kept_rows_.reserve(options.max_rows());
  progress_.reserve(options.max_sequences);
  constrained_.reserve(options.max_sequences);
}

void StepRunner::add(std::shared_ptr<Job> job) {
  job->id = next_id_++;
  job->open_draft(speculator_, scheduler_.options().drafts.forced > 0);
  scheduler_.add(*jobs_.emplace_back(std::move(job)));
}

std::optional<StepReport> StepRunner::step() {
  remove_ended();
  const bool started = start_step();
  StepReport report;
  if (scheduler_.steps_under_way() > 0) {
    const std::optional<StepReport> finished = finish_step();
    if (!finished && !started) model_.pause();
    if (!finished) return std::nullopt;
    report = *finished;
  }
  const double start = now();
  remove_ended();
  report.removal_seconds = now() - start;
  report.running = scheduler_.running();
  report.waiting = scheduler_.waiting();
  report.kv_tokens = std::int64_t{scheduler_.pool().pages()} * kPageTokens;
  report.kv_tokens_in_use = std::int64_t{scheduler_.pool().pages_in_use()} * kPageTokens;
  report.kv_tokens_cached = std::int64_t{scheduler_.pool().cached_pages()} * kPageTokens;
  report.preemptions = scheduler_.preemptions();
  return report;
}

bool StepRunner::start_step() {
  const double start = now();
  const Batch* batch = scheduler_.schedule();
  if (batch == nullptr) return false;
  StepReport& report = reports_[batch->slot] = {.decode_rows = batch->decode_rows(),
                                                .prefill_rows = batch->prompt_rows()};
  report.expected_seconds = scheduler_.expected_seconds(*batch);
  for (Sequence* sequence : batch->sequences) {
    report.started_sequences += static_cast<Job*>(sequence)->start(start);
  }
  expect(report.expected_seconds);
  report.schedule_seconds = now() - start;
  model_.start(batch->step);
  report.forward_seconds = now() - start - report.seconds();
  return true;
}

std::optional<StepReport> StepRunner::finish_step() {
  const Batch& batch = scheduler_.oldest();
  const std::optional<RemoteCost> remote = model_.finish(batch.step);
  if (!remote) return std::nullopt;
  StepReport& report = reports_[batch.slot];
  report.forward_seconds += remote->seconds;
  report.sent_bytes = remote->sent_bytes;

  const double start = now();
  sample(batch.step);
  settle(batch.step, report);
  report.sampling_seconds = now() - start;
  scheduler_.learn(batch, report.seconds());

  speculator_.advance(progress_, model_.taps(), scheduler_.appetite(batch));
  report.drafting_seconds = now() - start - report.sampling_seconds;
  scheduler_.learn_drafting(report.drafting_seconds);
  expect(-report.expected_seconds);
  return report;
}

void StepRunner::expect(double seconds) {
  expected_seconds_ += seconds;
  stuck_after_ = scheduler_.steps_under_way() == 0
                     ? kNever
                     : now() + std::max(kStuckSeconds, kStuckFactor * expected_seconds_);
}

void StepRunner::sample(const Step& step) {
  read_rows_.clear();
  std::ranges::copy_if(step.rows, std::back_inserter(read_rows_), &Step::Row::read);
  const int count = static_cast<int>(read_rows_.size());
  for (int first = 0; first < count; first += Model::kLogitRows) {
    const Tensor logits = model_.logits(first, std::min(Model::kLogitRows, count - first));
    resumed_ = std::exchange(interrupted_, {});
    cpu_.pool().for_each(logits.rows, [&](int index, int thread) {
      sample_block(logits, first, index, samplers_[thread]);
    });
  }
}

// A draft's rows are taken by the task of its root, or by the first task of a later block.
void StepRunner::sample_block(const Tensor& logits, int first, int index, Sampler& sampler) {
  const Step::Row& row = read_rows_[first + index];
  Job& job = job_of(row);
  if (row.position + 1 < job.known())
    return job.score_prompt(row.position, logits.row(index), sampler);
  Walk walk{first + index, first + index};
  if (row.position >= job.known()) {
    if (index > 0 || resumed_.next < 0) return;
    walk = resumed_;
  }
  while (walk.next < first + logits.rows) {
    const std::optional<int> next = job.sample(logits.row(walk.next - first), sampler);
    if (!next) return;
    walk.next = walk.root + *next;
  }
  interrupted_ = walk;
}

// Gives each job its tokens, and notes which of its rows it keeps.
void StepRunner::settle(const Step& step, StepReport& report) {
  kept_rows_.clear();
  progress_.clear();
  constrained_.clear();
  for (int first = 0, end = 0; first < std::ssize(step.rows); first = end) {
    Job& job = job_of(step.rows[first]);
    const std::size_t first_kept = kept_rows_.size();
    for (; end < std::ssize(step.rows) && &job_of(step.rows[end]) == &job; ++end) {
      if (step.rows[end].position < job.known()) kept_rows_.push_back(end);
    }
    bool wants_draft = false;
    if (step.rows[kept_rows_.back()].position + 1 == job.known()) {
      const std::size_t first_accepted = kept_rows_.size();
      for (int node = job.node(); node > 0; node = job.draft[node].parent) {
        kept_rows_.push_back(first + job.draft[node].row);
      }
      std::ranges::reverse(std::span(kept_rows_).subspan(first_accepted));
      const ByDrafter<DraftCount> counts = job.advance();
      for (int kind = 0; kind < kDrafterKinds; ++kind) report.drafts[kind] += counts[kind];
      scheduler_.keep(job, job.node());
      wants_draft = job.reset_draft();
    }
    progress_.push_back({job.tokens, job.table.pages(), step.rows[first].position,
                         std::span(kept_rows_).subspan(first_kept), job.drafting(), wants_draft});
    if (wants_draft && job.rules().active()) constrained_.emplace_back(&job, progress_.size() - 1);
  }
  cpu_.pool().for_each(static_cast<int>(constrained_.size()), [&](int index, int /*thread*/) {
    const auto [job, progress] = constrained_[index];
    progress_[progress].forced = job->forced();
  });
  scheduler_.end_step();
}

void StepRunner::abort_all(const std::string& error) {
  for (const auto& job : jobs_) job->abort(error);
}

Job& StepRunner::job_of(const Step::Row& row) const {
  return static_cast<Job&>(scheduler_.oldest().sequence_of(row));
}

void StepRunner::remove_ended() {
  std::erase_if(jobs_, [&](const auto& job) { return job->ended() && scheduler_.remove(*job); });
}

}  // namespace tandem
