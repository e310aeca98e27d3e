#pragma once

#include <gtest/gtest.h>

#include <list>
#include <map>
#include <set>

#include "draft/tree_speculator.h"
#include "engine/scheduler.h"
#include "support/draws.h"

namespace tandem {

// Runs a scheduler without weights. A cache slot holds a hash of the tokens up to its own, and
// every row checks each slot that it can see. So does a recurrent state.
class Bench {
 public:
  // It drafts up to `drafted` tokens for each sequence, at random.
  explicit Bench(const SchedulerOptions& options, int drafted = 0, int width = 1)
      : speculator({}, options, std::max(drafted, 1), width),
        scheduler(options, {}, speculator),
        options_(options),
        drafted_(drafted),
        late_slots_(options.cache.groups.front().pages * kPageTokens),
        states_(options.cache.states.total()) {
    for (const CacheGroup& group : options.cache.groups)
      slots_.emplace_back(group.pages * kPageTokens);
  }

  Sequence& add(std::vector<TokenId> prompt, int output, int adapter = 0) {
    Sequence& sequence = sequences_.emplace_back();
    sequence.id = sequences_.size();
    sequence.table = PageTable(adapter);
    sequence.tokens = std::move(prompt);
    sequence.first_read = sequence.known() - 1;
    sequence.max_length = sequence.known() + output;
    speculator.open(sequence, {.sampling = {.temperature = 0}});
    scheduler.add(sequence);
    return sequence;
  }

  // Returns the number of rows of each sequence, by id. They are none if no step can start.
  std::map<int, int> start() {
    const Batch* batch = scheduler.schedule();
    if (batch == nullptr) return {};
    const Step& step = batch->step;
    EXPECT_LE(step.rows.size(), options_.max_rows());
    std::map<int, int> rows;
    step.check_invariants(options_.cache.groups);
    scheduler.check_invariants();
    for (int group = 0; group < std::ssize(slots_); ++group) attend(*batch, group, slots_[group]);
    for (const Step::Row& row : step.rows) {
      const Sequence& sequence = batch->sequence_of(row);
      const bool first = ++rows[static_cast<int>(sequence.id)] == 1;
      if (!states_.empty()) recur(step.sequences[row.sequence], row, first);
      EXPECT_EQ(row.read, row.position + 1 >= sequence.known());
    }
    return rows;
  }

  // Of the oldest step. Like a drafter, it goes over the rows again, in slots of its own in
  // the first group.
  void end() {
    const Batch& batch = scheduler.oldest();
    attend(batch, 0, late_slots_);
    std::vector<Sequence*> sampled;
    for (const Step::Row& row : batch.step.rows) {
      Sequence& sequence = batch.sequence_of(row);
      if (row.position + 1 == sequence.known()) sampled.push_back(&sequence);
    }
    for (Sequence* sequence : sampled) sample(*sequence);
    scheduler.end_step();
    for (Sequence* sequence : std::set(batch.sequences.begin(), batch.sequences.end())) {
      if (sequence->leaving || sequence->known() == sequence->max_length)
        scheduler.remove(*sequence);
    }
    scheduler.check_invariants();
  }

  // Ends one step, and first starts any number.
  std::map<int, int> step() {
    std::map<int, int> rows = start();
    for (int more = options_.stages > 1 ? draw_.between(0, options_.stages) : 0; more > 0; --more)
      start();
    if (scheduler.steps_under_way() == 0) {
      ADD_FAILURE() << "no step can start";
      return rows;
    }
    overlapped += scheduler.steps_under_way() > 1;
    end();
    return rows;
  }

  void finish() {
    while (!scheduler.idle() && !testing::Test::HasFailure()) step();
    for (int group = 0; group < std::ssize(slots_); ++group) {
      EXPECT_EQ(scheduler.pool().pages_in_use(group), 0);
    }
  }

  int cached_tokens_for(std::vector<TokenId> prompt, int adapter = 0) {
    const Sequence& sequence = add(std::move(prompt), 1, adapter);
    finish();
    return sequence.cached_tokens;
  }

  TreeSpeculator speculator;
  Scheduler scheduler;
  int overlapped = 0;  // steps that ended while another was under way
  int accepted = 0;    // drafts, in whole or in part

 private:
  // Accepts what it can of the draft, and grows a new one at random.
  void sample(Sequence& sequence) {
    const int known = sequence.known();
    while (speculator.follow(sequence, sequence.tokens.emplace_back((sequence.known() - 1) % 2))) {
    }
    accepted += !scheduler.keep(sequence, sequence.known() - known).rows.empty();
    DraftTree& tree = speculator.tree_of(sequence);
    tree.reset(sequence.max_length - sequence.known() - 1);
    for (int i = 0; i < 3 * drafted_; ++i) {
      const int parent = draw_.one_of({tree.size() - 1, draw_.between(0, tree.size() - 1)});
      const TokenId token = draw_.between(0, 1);
      if (tree.child(parent, token) != DraftTree::kNone) continue;
      tree.add(parent, token, {.acceptance = static_cast<float>(draw_.between(50, 99)) / 100});
    }
  }

  // The tokens up to the row's own.
  std::vector<TokenId> text_of(const Batch& batch, const Step::Row& row) {
    const Step& step = batch.step;
    const Sequence& sequence = batch.sequence_of(row);
    std::vector<TokenId> text = sequence.tokens;
    text.resize(row.position + 1);
    if (row.position < sequence.known()) return text;
    const DraftTree& tree = speculator.tree_of(sequence);
    const Step::Row* root = &row;
    while (root->position >= sequence.known()) --root;
    int node = 0;
    while (&step.rows[root - step.rows.data() + std::max(tree[node].row, 0)] != &row) ++node;
    for (; node > 0; node = tree[node].parent) {
      text[root->position + tree[node].depth] = tree[node].token;
    }
    return text;
  }

  void attend(const Batch& batch, int group, std::vector<std::uint64_t>& slots) {
    for (const Step::Row& row : batch.step.rows) visit(batch, row, true, group, slots);
    for (const Step::Fork& fork : batch.step.forks) {
      if (fork.group != group) continue;
      const auto [from, to, tokens] = fork.copy;
      std::copy_n(&slots.at(from * kPageTokens), tokens, &slots.at(to * kPageTokens));
    }
    for (const Step::Row& row : batch.step.rows) visit(batch, row, false, group, slots);
  }

  void visit(const Batch& batch, const Step::Row& row, bool write, int group,
             std::vector<std::uint64_t>& slots) {
    const Step& step = batch.step;
    const std::span<const PageId> pages = step.sequences[row.sequence].pages[group];
    const int seen = write ? 1 : options_.cache.groups[group].window.value_or(row.position + 1);
    const std::vector<TokenId> text = text_of(batch, row);
    std::uint64_t hash = 1 + step.sequences[row.sequence].adapter;
    for (int position = 0; position <= row.position; ++position) {
      hash = hash * 1'000'003 + text[position];
      if (row.position - position >= seen) continue;
      std::uint64_t& slot =
          slots.at(pages[position / kPageTokens] * kPageTokens + position % kPageTokens);
      if (write) slot = hash;
      if (slot != hash) FAIL() << "row " << row.position << " sees a wrong slot at " << position;
    }
  }

  void recur(const Step::Sequence& sequence, const Step::Row& row, bool first) {
    std::uint64_t& state = states_.at(sequence.state);
    if (first)
      state = sequence.resumed == kNoState ? 1 + sequence.adapter : states_.at(sequence.resumed);
    state = state * 1'000'003 + row.token;
    const PageId page = sequence.pages[0][row.position / kPageTokens];
    EXPECT_EQ(state, slots_[0].at(page * kPageTokens + row.position % kPageTokens));
    if (row.snapshot != kNoState) states_.at(row.snapshot) = state;
  }

  SchedulerOptions options_;
  int drafted_;
  Draws draw_{1};
  std::list<Sequence> sequences_;
  std::vector<std::vector<std::uint64_t>> slots_;  // by group
  std::vector<std::uint64_t> late_slots_;
  std::vector<std::uint64_t> states_;
};

}  // namespace tandem
