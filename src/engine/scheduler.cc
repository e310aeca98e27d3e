#include "engine/scheduler.h"

#include <utility>

namespace tandem {

Scheduler::Scheduler(const SchedulerOptions& options, CostModel costs)
    : options_(options),
      costs_(std::move(costs)),
      pool_(options.cache),
      budget_(options.drafts, options.max_sequences),
      drafts_(pool_, options.drafts.max_rows) {
  decoding_.reserve(options.max_sequences);
  scheduled_.reserve(options.max_sequences + options.drafts.max_rows);
  step_.sequences.reserve(scheduled_.capacity());
  step_.rows.reserve(options.max_rows());
  step_.forks.reserve(options.drafts.max_rows);
}

void Scheduler::add(Sequence& sequence) {
  sequence.computed = pool_.cached_length(sequence.table, sequence.tokens, sequence.first_read);
  sequences_.push_back(&sequence);
  prompts_.reserve(sequences_.capacity());
}

void Scheduler::remove(Sequence& sequence) {
  std::erase(sequences_, &sequence);
  release(sequence);
}

void Scheduler::release(Sequence& sequence) {
  if (std::exchange(sequence.running, false)) --running_;
  pool_.close(sequence.table);
}

const Step& Scheduler::schedule() {
  decoding_.clear();
  prompts_.clear();
  make_room();
  for (Sequence* sequence : sequences_) {
    (sequence->running && sequence->rows_left() == 1 ? decoding_ : prompts_).push_back(sequence);
  }
  add_decoding();
  if (!prompts_.empty()) add_prompts();
  prompts_blocked_ = !prompts_.empty() && work_.rows == first_prompt_row_;
  return step_;
}

void Scheduler::add_decoding() {
  decoding_work_ = {};
  for (const Sequence* sequence : decoding_) {
    decoding_work_ = costs_.with(decoding_work_, {sequence->computed, 1, sequence->first_read});
  }
  budget_.choose(decoding_, costs_, draft_room());

  step_.clear();
  scheduled_.clear();
  work_ = {};
  drafts_.begin_step();
  for (Sequence* sequence : decoding_) {
    add_rows(*sequence, 1);
    drafts_.add(*sequence, step_, costs_, work_);
    scheduled_.resize(step_.sequences.size(), sequence);
  }
  first_prompt_row_ = work_.rows;
}

// Serves for the step that is being filled, and afterwards as a guess at the next.
DraftRoom Scheduler::draft_room() const {
  DraftRoom room{decoding_work_.rows > 0 ? decoding_work_ : costs_.with({}, {.rows = 1})};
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
  return room;
}

double Scheduler::limit_of(const TimeTarget& target, double without_prompts) const {
  return target.limit(without_prompts + drafting_seconds_, costs_) - drafting_seconds_;
}

void Scheduler::learn_drafting(double seconds) {
  constexpr double kLearning = 0.25;
  drafting_seconds_ += kLearning * (seconds - drafting_seconds_);
}

void Scheduler::make_room() {
  for (Sequence* sequence : sequences_) {
    if (sequence->running) pool_.slide(sequence->table, sequence->computed);
  }
  auto youngest = sequences_.rbegin();
  for (Sequence* sequence : sequences_) {
    while (sequence->running && !pool_.grow(sequence->table, sequence->known())) {
      while (!(*youngest)->running) ++youngest;
      release(**youngest);
      (*youngest)->preempted = true;
      ++preemptions_;
    }
  }
}

void Scheduler::rank_prompts() {
  const bool oldest_first = oldest_prompt_passed_ >= kPatience;
  std::ranges::sort(prompts_.begin() + (oldest_first ? 1 : 0), prompts_.end(), {},
                    [](const Sequence* each) { return std::pair(each->rows_left(), each->id); });
}

void Scheduler::add_prompts() {
  const Sequence* oldest = prompts_.front();
  rank_prompts();
  const double without_prompts =
      decode_rows() > 0 ? costs_.seconds(decoding_work_) : costs_.least_seconds();
  const double streaming_limit = limit_of(options_.streaming, without_prompts);
  double limit =
      decode_rows() > 0 ? streaming_limit : limit_of(options_.prompts_only, without_prompts);

  // Once one finds no room, those behind it must not take the pages that it is waiting for.
  bool admitting = true;
  for (Sequence* sequence : prompts_) {
    const int taken = work_.rows - first_prompt_row_;
    const auto affordable = [&] {
      const int most = std::min(sequence->rows_left(), options_.max_prefill_rows - taken);
      const RowRun run{sequence->computed, most, sequence->first_read};
      return std::max(costs_.rows_within(limit, work_, run), taken == 0 ? 1 : 0);
    };
    if (affordable() == 0) break;
    if (!sequence->running) admitting = admitting && admit(*sequence);
    if (!sequence->running) continue;
    skip_to(*sequence, pool_.catch_up(sequence->table, sequence->tokens, sequence->first_read));
    const int rows = affordable();
    if (rows == 0) break;
    add_rows(*sequence, rows);
    if (taken == 0) oldest_prompt_passed_ = sequence == oldest ? 0 : oldest_prompt_passed_ + 1;
    if (sequence->rows_left() > 0) break;
    limit = streaming_limit;
  }
}

// A prompt gets all of its pages at once, so that no prefill is begun that could not be finished.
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

void Scheduler::add_rows(Sequence& sequence, int count) {
  const int index = static_cast<int>(scheduled_.size());
  const int end = sequence.computed + count;
  PageTable& table = sequence.table;
  // Published before they are computed, so that requests which arrive together share one prefill.
  pool_.publish(table, sequence.tokens, end);
  for (int position = sequence.computed; position < end; ++position) {
    // The state after the last known row is dealt with once a draft's fate is known.
    const bool last = position + 1 == sequence.known();
    step_.rows.push_back({sequence.tokens[position], position, index,
                          position >= sequence.first_read,
                          last ? kNoState : pool_.snapshot_after(table, position)});
  }
  step_.sequences.push_back(
      {sequence.id, table.pages(), table.adapter(), table.state(), pool_.advance_state(table)});
  scheduled_.push_back(&sequence);
  work_ = costs_.with(work_, {sequence.computed, count, sequence.first_read});
  sequence.computed = end;
  sequence.first_read = std::max(sequence.first_read, end);
}

}  // namespace tandem
