#include "engine/step_runner.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

namespace tandem {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
// A step counts as stuck once it has taken this long, and this many times what was expected.
constexpr double kStuckSeconds = 30;
constexpr double kStuckFactor = 20;
constexpr double kHeldPauseSeconds = 0.001;

}  // namespace

StepRunner::StepRunner(Host& host, Model& model, Speculator& speculator,
                       const SchedulerOptions& options, CostModel costs, Clock clock,
                       std::unique_ptr<DiskTier> disk)
    : host_(host),
      model_(model),
      speculator_(speculator),
      scheduler_(options, std::move(costs), speculator),
      disk_(std::move(disk)),
      clock_(std::move(clock)),
      stuck_after_(kNever),
      reports_(options.most_steps()) {
  for (int thread = 0; thread < host.threads(); ++thread) {
    samplers_.emplace_back(host.kernels(), arena_, model.vocab_size());
  }
  read_rows_.reserve(options.max_rows());
  kept_rows_.reserve(options.max_rows());
  kept_.reserve(options.max_sequences);
  constrained_.reserve(options.max_sequences);
}

void StepRunner::add(std::shared_ptr<RequestState> request) {
  if (const auto token = model_.find_broken(request->tokens)) {
    return request->abort(
        fmt::format("the embedding of token {} holds NaN or infinity. Download the checkpoint "
                    "again, or use another",
                    *token));
  }
  request->id = next_id_++;
  speculator_.open(*request, request->request());
  if (speculator_.active()) request->want_jump_forward();
  Sequence& sequence = *requests_.emplace_back(std::move(request));
  if (!disk_ || !disk_->fetch(scheduler_.pool(), sequence.id, sequence.table.scope(),
                              sequence.tokens, sequence.first_read, sequence.priority)) {
    scheduler_.add(sequence);
  }
}

std::optional<StepReport> StepRunner::step() {
  resume_held(0);
  remove_ended();
  tend_disk();
  const bool started = start_step();
  if (disk_ && !started) disk_->pause();
  if (scheduler_.steps_under_way() == 0 && resume_held(kHeldPauseSeconds)) return std::nullopt;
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
  report.kv_tokens = std::int64_t{scheduler_.pool().group(0).size()} * kPageTokens;
  report.kv_tokens_in_use = std::int64_t{scheduler_.pool().pages_in_use()} * kPageTokens;
  report.kv_tokens_cached = std::int64_t{scheduler_.pool().group(0).cached()} * kPageTokens;
  report.preemptions = scheduler_.preemptions();
  return report;
}

// A held request has no rows left, so the scheduler passes it over until it has its token. Waits up
// to `seconds` for the first, and returns whether there were any.
bool StepRunner::resume_held(double seconds) {
  bool any = false;
  for (const auto& request : requests_) {
    if (!request->is_held() || request->ended()) continue;
    if (!request->sample_held(samplers_.front(), std::exchange(any, true) ? 0 : seconds)) continue;
    request->take_sampled();
    request->deliver({});
  }
  return any;
}

bool StepRunner::start_step() {
  const double start = now();
  const Batch* batch = scheduler_.schedule();
  if (batch == nullptr) return false;
  StepReport& report = reports_[batch->slot] = {.decode_rows = batch->decode_rows(),
                                                .prefill_rows = batch->prompt_rows()};
  report.expected_seconds = scheduler_.expected_seconds(*batch);
  for (Sequence* sequence : batch->sequences) {
    report.started_sequences += static_cast<RequestState*>(sequence)->start(start);
  }
  expect(report.expected_seconds);
  report.schedule_seconds = now() - start;
  model_.start(batch->step);
  report.forward_seconds = now() - start - report.seconds();
  return true;
}

std::optional<StepReport> StepRunner::finish_step() {
  const Batch& batch = scheduler_.oldest();
  const double start = now();
  const std::optional<RemoteCost> remote = model_.finish(batch.step);
  if (!remote) return std::nullopt;
  StepReport& report = reports_[batch.slot];
  report.sent_bytes = remote->sent_bytes;

  // A GPU runs the layers only now, together with the head.
  double model_seconds = now() - start;
  model_seconds += sample(batch.step);
  settle(batch.step, report);
  report.forward_seconds += remote->seconds + model_seconds;
  const double sampled = now();
  report.sampling_seconds = sampled - start - model_seconds;
  scheduler_.learn(batch, report.seconds());

  speculator_.propose(kept_, model_.hidden_states(), scheduler_.costs(), scheduler_.room_in(batch));
  report.drafting_seconds = now() - sampled;
  scheduler_.learn_overhead(report.drafting_seconds);
  expect(-report.expected_seconds);
  for (const KeptRows& each : kept_) {
    // A reply is stored at its end, since its snapshot moves until then.
    if (each.rows.front() >= batch.first_prompt_row) store_prefix(*each.sequence);
  }
  return report;
}

void StepRunner::expect(double seconds) {
  expected_seconds_ += seconds;
  stuck_after_ = scheduler_.steps_under_way() == 0
                     ? kNever
                     : now() + std::max(kStuckSeconds, kStuckFactor * expected_seconds_);
}

double StepRunner::sample(const Step& step) {
  read_rows_.clear();
  std::ranges::copy_if(step.rows, std::back_inserter(read_rows_), &Step::Row::read);
  const int count = static_cast<int>(read_rows_.size());
  double model_seconds = 0;
  for (int first = 0; first < count; first += Model::kLogitRows) {
    const auto block = std::span(logit_rows_).first(std::min(Model::kLogitRows, count - first));
    for (int index = first; LogitRow & wanted : block) {
      const Step::Row& row = read_rows_[index++];
      const RequestState& request = request_of(row);
      wanted.whole = row.position + 1 < request.known() || request.needs_whole_logits();
    }
    const double start = now();
    const HostTensor logits = model_.read_logits(first, block);
    model_seconds += now() - start;
    resumed_ = std::exchange(interrupted_, {});
    mask_wait_ = {steady_seconds(), requests_.size() == 1};
    const auto sample_row = [&](int index, int thread) {
      sample_block(logits, first, index, samplers_[thread]);
    };
    if (std::ranges::any_of(block, &LogitRow::whole)) {
      host_.pool().for_each(logits.rows, sample_row);
    } else {
      for (int index = 0; index < logits.rows; ++index)
        sample_row(index, 0);  // not worth a wake-up
    }
  }
  return model_seconds;
}

// Extra rows are taken by the task of the row that they follow, or by the first task of a later
// block.
void StepRunner::sample_block(const HostTensor& logits, int first, int index, Sampler& sampler) {
  const Step::Row& row = read_rows_[first + index];
  RequestState& request = request_of(row);
  if (row.position + 1 < request.known()) {
    return request.score_prompt(row.position, logits.row(index), sampler);
  }
  Walk walk{first + index, first + index};
  if (row.position >= request.known()) {
    if (index > 0 || resumed_.next < 0) return;
    walk = resumed_;
  } else {
    int end = walk.root + 1;
    while (end < std::ssize(read_rows_) && &request_of(read_rows_[end]) == &request) ++end;
    request.expect_tokens(end - walk.root);
  }
  while (walk.next < first + logits.rows) {
    const LogitRow& given = logit_rows_[walk.next - first];
    const std::optional<TokenId> token =
        given.whole ? request.sample(logits.row(walk.next - first), sampler, mask_wait_)
                    : request.take_best(given.best);
    const std::optional<int> next = token ? speculator_.follow(request, *token) : std::nullopt;
    if (!next) return;
    walk.next = walk.root + *next;
  }
  interrupted_ = walk;
}

// Gives each request its tokens, and notes which of its rows it keeps.
void StepRunner::settle(const Step& step, StepReport& report) {
  kept_rows_.clear();
  kept_.clear();
  constrained_.clear();
  for (int first = 0, end = 0; first < std::ssize(step.rows); first = end) {
    RequestState& request = request_of(step.rows[first]);
    const std::size_t first_kept = kept_rows_.size();
    for (; end < std::ssize(step.rows) && &request_of(step.rows[end]) == &request; ++end) {
      if (step.rows[end].position < request.known()) kept_rows_.push_back(end);
    }
    const int last = kept_rows_.back();
    const bool sampled = step.rows[last].position + 1 == request.known();
    if (sampled) {
      const Verdict verdict = scheduler_.keep(request, request.take_sampled());
      for (const int row : verdict.rows) kept_rows_.push_back(last + row);
      for (int kind = 0; kind < kDrafterKinds; ++kind) report.drafts[kind] += verdict.counts[kind];
      request.deliver(total_of(verdict.counts));
    }
    const bool goes_on = sampled && !request.ended() && !request.is_held() &&
                         request.known() + 1 < request.max_length;
    kept_.push_back({&request, step.rows[first].position, std::span(kept_rows_).subspan(first_kept),
                     sampled, goes_on});
    if (goes_on && speculator_.active() && request.rules().active()) {
      constrained_.emplace_back(&request, &kept_.back());
    }
  }
  for (const auto& [request, kept] : constrained_)
    kept->jump_forward = request->jump_forward(mask_wait_);
  scheduler_.end_step();
}

void StepRunner::abort_all(const std::string& error) {
  for (const auto& request : requests_) request->abort(error);
  requests_.clear();
}

RequestState& StepRunner::request_of(const Step::Row& row) const {
  return static_cast<RequestState&>(scheduler_.oldest().sequence_of(row));
}

void StepRunner::remove_ended() {
  std::erase_if(requests_, [&](const auto& request) {
    if (!request->ended() || !scheduler_.remove(*request)) return false;
    speculator_.close(*request);
    store_prefix(*request);
    if (disk_) disk_->close(request->id);
    return true;
  });
}

void StepRunner::store_prefix(const Sequence& sequence) {
  if (!disk_) return;
  disk_->store(scheduler_.pool(), sequence.id, sequence.table.scope(), sequence.tokens,
               sequence.computed);
}

// A fetch may take as long as the last step did, unless the disk keeps it waiting.
void StepRunner::tend_disk() {
  constexpr int kMostPauses = 20;
  if (!disk_) return;
  TANDEM_ASSERT(scheduler_.steps_under_way() == 0);
  const double deadline = steady_seconds() + reports_.front().seconds();
  for (int pauses = 0; pauses < kMostPauses; disk_->pause()) {
    const std::uint64_t before = disk_->restored();
    bool any_added = false;
    while (const auto id = disk_->work(scheduler_.pool())) {
      scheduler_.add(
          **std::ranges::find(requests_, *id, [](const auto& each) { return each->id; }));
      any_added = true;
    }
    if (any_added || !disk_->is_fetching() || steady_seconds() > deadline) return;
    pauses = disk_->restored() > before ? 0 : pauses + 1;
  }
}

}  // namespace tandem
