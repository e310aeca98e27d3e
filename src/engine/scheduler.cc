#include "engine/scheduler.h"

#include <algorithm>

namespace tandem {

Scheduler::Scheduler(const SchedulerOptions& options) : options_(options), pool_(options.cache) {
  running_.reserve(options.max_sequences);
  scheduled_.reserve(options.max_sequences);
  step_.sequences.reserve(options.max_sequences);
  step_.rows.reserve(options.max_rows());
}

void Scheduler::add(Sequence& sequence) { waiting_.push_back(&sequence); }

void Scheduler::remove(Sequence& sequence) {
  if (std::erase(running_, &sequence) == 0) std::erase(waiting_, &sequence);
  pool_.close(sequence.table);
}

const Step& Scheduler::schedule() {
  step_.rows.clear();
  step_.sequences.clear();
  scheduled_.clear();
  make_room();

  int budget = options_.max_prefill_rows;
  for (Sequence* sequence : running_) {
    if (sequence->known() - sequence->computed == 1) {
      add_rows(*sequence, 1);
    } else if (budget > 0) {
      budget -= add_rows(*sequence, budget);
    }
  }
  while (budget > 0 && admit_next()) budget -= add_rows(*running_.back(), budget);
  return step_;
}

void Scheduler::make_room() {
  for (Sequence* sequence : running_) pool_.slide(sequence->table, sequence->computed);
  for (std::size_t index = 0; index < running_.size();) {
    if (pool_.grow(running_[index]->table, running_[index]->known())) {
      ++index;
      continue;
    }
    pool_.close(running_.back()->table);
    waiting_.push_front(running_.back());
    running_.pop_back();
    ++preemptions_;
  }
}

// A prompt gets all of its pages at once, so that no prefill is begun that could not be finished.
bool Scheduler::admit_next() {
  if (waiting_.empty() || std::ssize(running_) == options_.max_sequences) return false;
  Sequence& sequence = *waiting_.front();
  const auto reused = pool_.open(sequence.table, sequence.tokens, sequence.first_read);
  if (!reused) return false;
  sequence.computed = *reused;
  if (!sequence.cached_tokens) sequence.cached_tokens = reused;
  waiting_.pop_front();
  running_.push_back(&sequence);
  return true;
}

int Scheduler::add_rows(Sequence& sequence, int most) {
  const int count = std::min(most, sequence.known() - sequence.computed);
  const int index = static_cast<int>(scheduled_.size());
  for (int position = sequence.computed; position < sequence.computed + count; ++position) {
    step_.rows.push_back(
        {sequence.tokens[position], position, index, position >= sequence.first_read});
  }
  sequence.computed += count;
  sequence.first_read = std::max(sequence.first_read, sequence.computed);
  step_.sequences.push_back({sequence.id, sequence.table.pages()});
  scheduled_.push_back(&sequence);
  // Published before they are computed, so that requests which arrive together share one prefill.
  pool_.publish(sequence.table, std::span(sequence.tokens).first(sequence.computed));
  return count;
}

}  // namespace tandem
