#include "engine/scheduler.h"

#include <tuple>
#include <utility>

#include "base/check.h"

namespace tandem {

Scheduler::Scheduler(const SchedulerOptions& options, CostModel costs, Speculator& speculator)
    : options_(options), costs_(std::move(costs)), pool_(options.cache), speculator_(speculator) {
  decoding_.reserve(options.max_sequences);
  batches_.reserve(options.most_steps());
  for (int slot = 0; slot < options.most_steps(); ++slot) {
    batches_.emplace_back(slot, options.max_sequences, options.max_rows(), options.max_extra_rows);
  }
}

void Scheduler::add(Sequence& sequence) {
  pool_.reserve(sequence.table, sequence.max_length);
  sequence.computed = pool_.cached_length(sequence.table, sequence.tokens, sequence.first_read);
  sequences_.push_back(&sequence);
  prompts_.reserve(sequences_.capacity());
}

bool Scheduler::remove(Sequence& sequence) {
  sequence.leaving = true;
  if (sequence.steps_under_way > 0) return false;
  std::erase(sequences_, &sequence);
  release(sequence);
  return true;
}

void Scheduler::release(Sequence& sequence) {
  if (std::exchange(sequence.running, false)) --running_;
  pool_.close(sequence.table);
}

const Batch* Scheduler::schedule() {
  if (under_way_ == options_.most_steps() || !make_room()) return nullptr;
  const int streams = sort_sequences();
  // A stream would only queue behind the step that hides transfers.
  if (streams > 0 && under_way_ >= options_.stages) return nullptr;
  Batch& batch = batches_[(oldest_ + under_way_) % batches_.size()];
  add_decoding(batch);
  if (!prompts_.empty()) add_prompts(batch, streams > 0);
  prompts_blocked_ = !prompts_.empty() && batch.prompt_rows() == 0;
  if (batch.step.rows.empty()) return nullptr;
  TANDEM_ASSERT(batch.work.rows == std::ssize(batch.step.rows) &&
                batch.work.rows <= options_.max_rows());
  ++steps_;
  for (Sequence* sequence : batch.sequences) {
    ++sequence->steps_under_way;
    sequence->last_step = steps_;
  }
  extra_rows_under_way_ += batch.extra_rows();
  ++under_way_;
  return &batch;
}

Verdict Scheduler::keep(Sequence& sequence, int sampled) {
  const int position = sequence.computed - 1;  // of its last known row
  const Verdict verdict = speculator_.keep(oldest(), sequence, sampled, pool_);
  TANDEM_ASSERT(sequence.computed == position + 1 + std::ssize(verdict.rows));
  pool_.publish(sequence.table, sequence.tokens, sequence.computed);
  const StateId own = sequence.table.state();
  pool_.keep_states(sequence.table, position,
                    verdict.states.empty() ? std::span(&own, 1) : verdict.states,
                    verdict.lent_states);
  return verdict;
}

void Scheduler::end_step() {
  Batch& batch = batches_[oldest_];
  TANDEM_ASSERT(under_way_ > 0);
  speculator_.end_step(batch, pool_);
  for (Sequence* sequence : batch.sequences) --sequence->steps_under_way;
  extra_rows_under_way_ -= batch.extra_rows();
  --under_way_;
  oldest_ = (oldest_ + 1) % static_cast<int>(batches_.size());
}

// Into those that decode in the next step, and prompts. Returns the number of streams, which fall
// into a group for each stage, those that have waited longest first.
int Scheduler::sort_sequences() {
  decoding_.clear();
  prompts_.clear();
  int streams = 0;
  for (Sequence* sequence : sequences_) {
    if (sequence->leaving) continue;
    const bool stream = sequence->running && sequence->rows_left() <= 1;
    streams += stream;
    if (sequence->rows_left() > 0) (stream ? decoding_ : prompts_).push_back(sequence);
  }
  if (options_.stages > 1) {
    std::ranges::sort(decoding_, {},
                      [](const Sequence* each) { return std::pair(each->last_step, each->id); });
  }
  decoding_.resize(std::min<std::size_t>(decoding_.size(), divide_up(streams, options_.stages)));
  return streams;
}

void Scheduler::add_decoding(Batch& batch) {
  batch.decoding_work = {};
  for (const Sequence* sequence : decoding_) {
    batch.decoding_work =
        costs_.with(batch.decoding_work, {sequence->computed, 1, sequence->first_read});
  }
  speculator_.plan(decoding_, costs_, room_in(batch));

  batch.step.clear();
  batch.sequences.clear();
  batch.work = {};
  for (Sequence* sequence : decoding_) {
    add_rows(batch, *sequence, 1);
    speculator_.add_rows(batch, *sequence, costs_, pool_);
    batch.sequences.resize(batch.step.sequences.size(), sequence);
  }
  batch.first_prompt_row = batch.work.rows;
}

StepRoom Scheduler::room_in(const Batch& batch) const {
  StepRoom room{batch.decode_rows() > 0 ? batch.decoding_work : costs_.with({}, {.rows = 1})};
  std::int64_t positions = 0;
  bool prompts = false;
  for (const Sequence* sequence : sequences_) {
    const bool decoding = sequence->running && sequence->rows_left() <= 1;
    prompts |= !decoding;
    if (decoding) positions += sequence->computed;
  }
  room.position = static_cast<int>(positions / std::max(running_, 1));
  room.limit = limit_of(options_.streaming, costs_.seconds(room.decoding));
  room.beside_prompts = prompts && !prompts_blocked_;
  room.rows_under_way = extra_rows_under_way_;
  room.drafting_seconds = overhead_seconds_;
  return room;
}

double Scheduler::limit_of(const TimeTarget& target, double without_prompts) const {
  return target.limit(without_prompts + overhead_seconds_, costs_) - overhead_seconds_;
}

void Scheduler::learn_overhead(double seconds) {
  constexpr double kLearning = 0.25;
  overhead_seconds_ += kLearning * (seconds - overhead_seconds_);
}

// Returns false if steps have to end first, since they hold pages.
bool Scheduler::make_room() {
  for (Sequence* sequence : sequences_) {
    if (!sequence->running) continue;
    // A speculator reads the first group after its step has run, and so out of the steps' order.
    pool_.slide(sequence->table, sequence->computed, sequence->steps_under_way == 0 ? 0 : 1);
  }
  for (Sequence* sequence : sequences_) {
    const int end = std::min(sequence->known(), sequence->computed + 1);
    while (sequence->running && !pool_.grow(sequence->table, sequence->known(), end)) {
      if (under_way_ > 0) return false;
      Sequence& victim = choose_victim();
      release(victim);
      victim.preempted = true;
      ++preemptions_;
    }
  }
  return true;
}

// The oldest one that runs is spared, so that every sequence ends some time.
Sequence& Scheduler::choose_victim() const {
  const Sequence* oldest = *std::ranges::find_if(sequences_, &Sequence::running);
  return *std::ranges::max(sequences_, {}, [&](const Sequence* each) {
    return std::tuple(each->running, each != oldest, each->priority, each->id);
  });
}

void Scheduler::rank_prompts() {
  const bool oldest_first = oldest_prompt_passed_ >= kPatience;
  std::ranges::sort(
      prompts_.begin() + (oldest_first ? 1 : 0), prompts_.end(), {},
      [](const Sequence* each) { return std::tuple(each->priority, each->rows_left(), each->id); });
}

void Scheduler::add_prompts(Batch& batch, bool beside_streams) {
  const Sequence* oldest = prompts_.front();
  rank_prompts();
  const double without_prompts =
      batch.decode_rows() > 0 ? costs_.seconds(batch.decoding_work) : costs_.least_seconds();
  const double streaming_limit = limit_of(options_.streaming, without_prompts);
  double limit =
      beside_streams ? streaming_limit : limit_of(options_.prompts_only, without_prompts);

  // Once one finds no room, those behind it must not take the pages that it is waiting for.
  bool admitting = true;
  for (Sequence* sequence : prompts_) {
    const int taken = batch.prompt_rows();
    const auto affordable = [&] {
      const int most = std::min(sequence->rows_left(), options_.max_prefill_rows - taken);
      const RowRun run{sequence->computed, most, sequence->first_read};
      return std::max(costs_.rows_within(limit, batch.work, run), taken == 0 ? 1 : 0);
    };
    if (affordable() == 0) break;
    if (!sequence->running) admitting = admitting && admit(*sequence);
    if (!sequence->running) continue;
    if (sequence->steps_under_way == 0) {
      skip_to(*sequence, pool_.catch_up(sequence->table, sequence->tokens, sequence->first_read));
    }
    const int rows = std::min(affordable(), pool_.reach(sequence->table) - sequence->computed);
    if (rows == 0) break;
    add_rows(batch, *sequence, rows);
    if (taken == 0) oldest_prompt_passed_ = sequence == oldest ? 0 : oldest_prompt_passed_ + 1;
    if (sequence->rows_left() > 0) break;
    limit = streaming_limit;
  }
}

bool Scheduler::admit(Sequence& sequence) {
  if (running_ == options_.max_sequences) return false;
  const auto reused = pool_.open(sequence.table, sequence.tokens, sequence.first_read);
  if (!reused) return false;
  sequence.running = true;
  ++running_;
  sequence.computed = 0;
  skip_to(sequence, *reused);
  return true;
}

void Scheduler::skip_to(Sequence& sequence, int position) {
  if (position <= sequence.computed) return;
  if (!sequence.preempted) sequence.cached_tokens += position - sequence.computed;
  sequence.computed = position;
}

void Scheduler::add_rows(Batch& batch, Sequence& sequence, int count) {
  const int index = static_cast<int>(batch.sequences.size());
  const int end = sequence.computed + count;
  PageTable& table = sequence.table;
  const bool has_pages = pool_.grow(table, sequence.known(), end);
  TANDEM_ASSERT(has_pages && sequence.running && end <= sequence.known());
  // Published before they are computed, so that requests which arrive together share one prefill.
  pool_.publish(table, sequence.tokens, end);
  for (int position = sequence.computed; position < end; ++position) {
    // The state after the last known row is dealt with by keep().
    const bool last = position + 1 == sequence.known();
    batch.step.rows.push_back({sequence.tokens[position], position, index,
                               position >= sequence.first_read,
                               last ? kNoState : pool_.snapshot_after(table, position)});
  }
  batch.step.sequences.push_back(
      {sequence.id, table.pages(), table.adapter(), table.state(), pool_.advance_state(table)});
  batch.sequences.push_back(&sequence);
  batch.work = costs_.with(batch.work, {sequence.computed, count, sequence.first_read});
  sequence.computed = end;
  sequence.first_read = std::max(sequence.first_read, end);
}

void Scheduler::check_invariants() const {
  std::vector<const PageTable*> tables;
  for (const Sequence* sequence : sequences_) {
    TANDEM_ASSERT(sequence->running != sequence->table.pages().front().empty());
    TANDEM_ASSERT(sequence->running || sequence->steps_under_way == 0);
    TANDEM_ASSERT(sequence->computed <= sequence->known());
    if (sequence->running) tables.push_back(&sequence->table);
  }
  TANDEM_ASSERT(std::ssize(tables) == running_ && running_ <= options_.max_sequences);
  TANDEM_ASSERT(extra_rows_under_way_ <= options_.max_extra_rows);
  if (extra_rows_under_way_ == 0) pool_.check_invariants(tables);
}

}  // namespace tandem
