#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "cache/page_pool.h"
#include "model/step.h"

namespace tandem {

// What the scheduler knows of a request: the tokens that are known, and how many are computed.
struct Sequence {
  std::uint64_t id = 0;
  std::vector<TokenId> tokens;
  int first_read = 0;  // logits are needed from this position on

  int computed = 0;
  std::optional<int> cached_tokens;  // reused when it was first admitted
  PageTable table;

  int known() const { return static_cast<int>(tokens.size()); }
};

struct SchedulerOptions {
  PagePoolOptions cache;
  int max_prefill_rows = 512;  // in one step
  int max_sequences = 256;     // running at once

  int max_rows() const { return max_prefill_rows + max_sequences; }
};

// Fills steps that close the gap between known and computed tokens: a row for each decoding
// sequence, then prompts in order of arrival. When pages run out, the youngest sequence gives up
// its own and waits to be recomputed. Every sequence must fit in the pool alone.
class Scheduler {
 public:
  explicit Scheduler(const SchedulerOptions& options);

  // The sequence stays the caller's, and must stay in place until it is removed.
  void add(Sequence& sequence);
  void remove(Sequence& sequence);
  bool idle() const { return running_.empty() && waiting_.empty(); }

  // The caller must run the step before it calls anything else here.
  const Step& schedule();
  // The sequence that a row of the last step names.
  Sequence& sequence_of(const Step::Row& row) const { return *scheduled_[row.sequence]; }

  const PagePool& pool() const { return pool_; }
  std::uint64_t preemptions() const { return preemptions_; }

 private:
  void make_room();
  bool admit_next();
  int add_rows(Sequence& sequence, int most);

  SchedulerOptions options_;
  PagePool pool_;
  std::vector<Sequence*> running_;  // oldest first, and all older than those waiting
  std::deque<Sequence*> waiting_;
  std::vector<Sequence*> scheduled_;
  Step step_;
  std::uint64_t preemptions_ = 0;
};

}  // namespace tandem
