#include "engine/scheduler.h"

#include <gtest/gtest.h>

#include <map>
#include <set>

#include "engine/scheduler_bench.h"
#include "support/draws.h"
#include "support/sanitized_share.h"

namespace tandem {
namespace {

std::vector<TokenId> repeated(TokenId token, int count) {
  std::vector<TokenId> tokens(count, token);
  return tokens;
}

using Rows = std::map<int, int>;

TEST(Scheduler, AStreamKeepsFlowingWhileALongPromptIsReadInChunks) {
  Bench bench({.cache = {{{20}}}, .max_prefill_rows = 40});
  bench.add(repeated(5, 3), 10);
  EXPECT_EQ(bench.step(), (Rows{{1, 3}}));
  bench.add(repeated(6, 100), 2);
  bench.add(repeated(7, 30), 1);
  EXPECT_EQ(bench.step(), (Rows{{1, 1}, {2, 10}, {3, 30}}));
  EXPECT_EQ(bench.step(), (Rows{{1, 1}, {2, 40}}));
  EXPECT_EQ(bench.step(), (Rows{{1, 1}, {2, 40}}));
  EXPECT_EQ(bench.step(), (Rows{{1, 1}, {2, 10}}));
}

TEST(Scheduler, AFloodOfShortPromptsDoesNotStarveALongOne) {
  Bench bench({.cache = {{{200}}}, .max_prefill_rows = 20});
  const Sequence& long_one = bench.add(repeated(5, 100), 1);
  for (int step = 0; step < 5 * (Scheduler::kPatience + 1); ++step) {
    bench.add(repeated(6 + step, 20), 1);
    bench.step();
  }
  EXPECT_EQ(long_one.known(), 101);
}

TEST(Priority, AnUrgentPromptOvertakesShorterOnesWithoutStarvingThem) {
  Bench bench({.cache = {{{200}}}, .max_prefill_rows = 20});
  const Sequence& background = bench.add(repeated(5, 20), 1);
  bench.add(repeated(6, 200), 1).priority = -1;
  for (int step = 0; step < Scheduler::kPatience; ++step) EXPECT_EQ(bench.step(), (Rows{{2, 20}}));
  bench.step();
  EXPECT_EQ(background.known(), 21);
}

TEST(Priority, AFullPoolPreemptsTheLeastUrgentButTheOldest) {
  Bench bench({.cache = {{{4}}}});
  bench.add(repeated(5, 8), 3).priority = 2;
  bench.add(repeated(6, 8), 3).priority = 1;
  bench.add(repeated(7, 16), 3);
  bench.add(repeated(8, 8), 3);
  bench.step();
  EXPECT_EQ(bench.step(), (Rows{{1, 1}, {3, 1}, {4, 1}}));
  bench.finish();
}

TEST(Scheduler, ALongPromptThatWaitsForPagesIsNotStarvedEither) {
  Bench bench({.cache = {{{8}}}});
  bench.add(repeated(4, 10), 6);
  bench.step();
  const Sequence& long_one = bench.add(repeated(5, 120), 1);
  for (int step = 0; step < 30; ++step) {
    bench.add(repeated(6 + step, 10), 6);
    bench.step();
  }
  EXPECT_EQ(long_one.known(), 121);
}

TEST(Scheduler, ChoicesOfALongPromptShareItsChunks) {
  Bench bench({.cache = {{{40}}}, .max_prefill_rows = 40});
  for (int choice = 0; choice < 3; ++choice) bench.add(repeated(5, 200), 1);
  int rows = 0;
  while (!bench.scheduler.idle()) {
    for (const auto& [id, count] : bench.step()) rows += count;
  }
  EXPECT_EQ(rows, 200 + 2 * 8);
}

TEST(Scheduler, ASequenceThatLeavesTheQueueIsNeverComputed) {
  Bench bench({.cache = {{{20}}}, .max_sequences = 1});
  bench.add(repeated(5, 3), 2);
  Sequence& queued = bench.add(repeated(6, 30), 2);
  EXPECT_EQ(bench.step(), (Rows{{1, 3}}));
  EXPECT_EQ(bench.scheduler.waiting(), 1);
  bench.scheduler.remove(queued);
  EXPECT_EQ(bench.step(), (Rows{{1, 1}}));
  EXPECT_TRUE(bench.scheduler.idle());
}

TEST(Scheduler, RequestsThatArriveTogetherShareOnePrefill) {
  Bench bench({.cache = {{{20}}}});
  for (int choice = 0; choice < 3; ++choice) bench.add(repeated(5, 100), 1);
  EXPECT_EQ(bench.step(), (Rows{{1, 100}, {2, 4}, {3, 4}}));
}

TEST(Scheduler, AHitEndsAtAPageBeforeTheLastRow) {
  Bench bench({.cache = {{{20}}}});
  EXPECT_EQ(bench.cached_tokens_for(repeated(5, 64)), 0);
  EXPECT_EQ(bench.cached_tokens_for(repeated(5, 64)), 48);
  EXPECT_EQ(bench.cached_tokens_for(repeated(5, 65)), 64);
  std::vector<TokenId> changed = repeated(5, 64);
  changed[31] = 6;
  EXPECT_EQ(bench.cached_tokens_for(changed), 16);

  Bench uncached({.cache = {{{20}}, false}});
  uncached.cached_tokens_for(repeated(5, 64));
  EXPECT_EQ(uncached.cached_tokens_for(repeated(5, 64)), 0);
}

TEST(Scheduler, EvictsTheEndOfTheLeastRecentlyUsedPrefix) {
  Bench bench({.cache = {{{9}}}});
  for (const TokenId token : {5, 6, 5, 7}) bench.cached_tokens_for(repeated(token, 49));
  EXPECT_EQ(bench.cached_tokens_for(repeated(5, 49)), 48);
  EXPECT_EQ(bench.cached_tokens_for(repeated(6, 49)), 32);
}

TEST(Scheduler, ACancelledPrefillStaysCached) {
  Bench bench({.cache = {{{20}}}, .max_prefill_rows = 40});
  Sequence& sequence = bench.add(repeated(5, 100), 1);
  bench.step();
  bench.scheduler.remove(sequence);
  EXPECT_EQ(bench.cached_tokens_for(repeated(5, 100)), 32);
}

TEST(Scheduler, AFullPoolPreemptsTheYoungest) {
  Bench bench({.cache = {{{2}}}});
  bench.add(repeated(5, 16), 3);
  const Sequence& youngest = bench.add(repeated(6, 16), 3);
  EXPECT_EQ(bench.step(), (Rows{{1, 16}, {2, 16}}));
  EXPECT_EQ(bench.step(), (Rows{{1, 1}}));
  bench.finish();
  EXPECT_EQ(bench.scheduler.preemptions(), 1);
  EXPECT_EQ(youngest.known(), 19);
}

TEST(Scheduler, AWindowHoldsOnlyThePagesThatItSees) {
  Bench bench({.cache = {{{4, 20}}}});
  const Sequence& sequence = bench.add(repeated(5, 10), 300);
  bench.finish();
  EXPECT_EQ(sequence.known(), 310);
  EXPECT_EQ(bench.scheduler.preemptions(), 0);
  EXPECT_EQ(bench.cached_tokens_for(sequence.tokens), 304);
}

TEST(CacheGroups, ALongPromptPassesThroughASmallPoolOfWindowedPages) {
  for (const int stages : {1, 3}) {
    Bench bench({.cache = {{{40}, {6, 20}}}, .max_prefill_rows = 40, .stages = stages});
    const Sequence& sequence = bench.add(repeated(5, 500), 100);
    while (sequence.known() < 550) bench.step();
    EXPECT_EQ(bench.scheduler.pool().pages_in_use(0), 35);
    EXPECT_LE(bench.scheduler.pool().pages_in_use(1), 3);
    bench.finish();
    EXPECT_EQ(bench.scheduler.preemptions(), 0);
  }
}

TEST(CacheGroups, AHitMustHoldInEveryGroup) {
  Bench bench({.cache = {{{40}, {8, 20}}}, .max_prefill_rows = 40});
  bench.cached_tokens_for(repeated(5, 300));
  EXPECT_EQ(bench.cached_tokens_for(repeated(5, 310)), 288);
  // The full layers still have this prefix, but the window before its end is long gone.
  EXPECT_EQ(bench.cached_tokens_for(repeated(5, 100)), 0);
}

TEST(CacheGroups, ChoicesOfALongPromptShareItsChunks) {
  Bench bench({.cache = {{{60}, {16, 20}}}, .max_prefill_rows = 40});
  for (int choice = 0; choice < 3; ++choice) bench.add(repeated(5, 200), 1);
  int rows = 0;
  while (!bench.scheduler.idle()) {
    for (const auto& [id, count] : bench.step()) rows += count;
  }
  EXPECT_EQ(rows, 200 + 2 * 8);
}

TEST(CacheGroups, LayersFallIntoTheNarrowestThatCoversThem) {
  const std::vector<CacheGroup> groups = group_by_window({128, std::nullopt, 4096, 128, 64, 512});
  std::vector<int> chosen;
  for (const int window : {8192, 4096, 512, 128, 64}) chosen.push_back(group_for(groups, window));
  EXPECT_EQ(chosen, (std::vector{0, 1, 2, 3, 3}));
  EXPECT_EQ(group_for(groups, std::nullopt), 0);
}

TEST(ShardedPool, OneSequenceFillsEveryShardButShortOnesOnlyTheFirst) {
  Bench bench({.cache = {{{.pages = 70, .shards = 3}}}, .max_prefill_rows = 100});
  const Sequence& sequence = bench.add(repeated(5, 1000), 120);
  while (sequence.known() < 1110) bench.step();
  EXPECT_EQ(bench.scheduler.pool().pages_in_use(), 70);
  bench.finish();
  EXPECT_EQ(bench.scheduler.preemptions(), 0);
  EXPECT_EQ(bench.cached_tokens_for(repeated(5, 900)), 896);

  // The first shard has 16 + 16 pages.
  for (TokenId token = 6; token < 10; ++token) bench.add(repeated(token, 150), 8);
  for (int step = 0; step < 6; ++step) bench.step();
  EXPECT_EQ(bench.scheduler.running(), 3);
  bench.finish();
}

TEST(InvariantDeathTest, APageThatIsGivenBackTwiceEndsTheProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  PagePool pool({.groups = {{4}}});
  const PageId page = pool.lend(0, 0);
  EXPECT_DEATH(pool.check_invariants({}), "does not hold");
  pool.take_back(0, page);
  pool.check_invariants({});
  EXPECT_DEATH(pool.take_back(0, page), "does not hold");
}

TEST(Scheduler, AnAdapterReusesOnlyItsOwnPrefixes) {
  Bench bench({.cache = {{{80}}}});
  for (const int adapter : {0, 1, 2})
    EXPECT_EQ(bench.cached_tokens_for(repeated(5, 300), adapter), 0);
  EXPECT_EQ(bench.cached_tokens_for(repeated(5, 300), 1), 288);
}

SchedulerOptions recurrent(int snapshots) {
  return {.cache = {.groups = {{300}}, .states = {4, snapshots}}, .max_sequences = 4};
}

std::vector<TokenId> changed_at(std::size_t position, std::vector<TokenId> tokens,
                                TokenId token = 9) {
  tokens.at(position) = token;
  return tokens;
}

TEST(Recurrent, ANextTurnResumesAtTheEndOfTheReplyOrOfThePrompt) {
  Bench bench(recurrent(8));
  const Sequence& first = bench.add(repeated(5, 100), 200);
  bench.finish();
  EXPECT_EQ(bench.cached_tokens_for(first.tokens), 288);
  EXPECT_EQ(bench.cached_tokens_for(changed_at(99, first.tokens)), 96);
  EXPECT_EQ(bench.cached_tokens_for(changed_at(84, first.tokens)), 80);
  EXPECT_EQ(bench.scheduler.pool().states().evictions(), 0);
}

TEST(Recurrent, AcceptedDraftsGetTheirSnapshotsToo) {
  SchedulerOptions options = recurrent(8);
  options.max_extra_rows = options.cache.states.lendable = 8;
  options.cache.lookahead = 1;
  for (int output = 190; output < 230; ++output) {
    Bench bench(options, 8);
    const Sequence& first = bench.add(repeated(5, 100), output);
    bench.finish();
    EXPECT_EQ(bench.cached_tokens_for(first.tokens), (99 + output) / 16 * 16);
  }
}

TEST(Recurrent, APlaceWherePromptsPartIsLearned) {
  Bench bench(recurrent(8));
  EXPECT_EQ(bench.cached_tokens_for(repeated(5, 200)), 0);
  EXPECT_EQ(bench.cached_tokens_for(changed_at(70, repeated(5, 200))), 0);
  EXPECT_EQ(bench.cached_tokens_for(changed_at(70, repeated(5, 200), 8)), 64);
}

TEST(Recurrent, ALongPromptKeepsHalfOfWhatItShares) {
  Bench bench(recurrent(8));
  bench.cached_tokens_for(repeated(5, 1200));
  EXPECT_EQ(bench.cached_tokens_for(changed_at(1100, repeated(5, 1200))), 1024);
}

TEST(Recurrent, LongRepliesDoNotPushOutTheEndsOfPrompts) {
  Bench bench(recurrent(6));
  for (const TokenId token : {5, 6, 7, 8}) bench.add(repeated(token, 20), 100);
  bench.finish();
  EXPECT_EQ(bench.scheduler.pool().states().evictions(), 0);
}

TEST(Recurrent, TheLeastRecentlyUsedSnapshotGoes) {
  Bench bench(recurrent(2));
  for (const TokenId token : {5, 6, 5, 7}) bench.cached_tokens_for(repeated(token, 20));
  EXPECT_EQ(bench.cached_tokens_for(repeated(5, 20)), 16);
  EXPECT_EQ(bench.cached_tokens_for(repeated(6, 20)), 0);
}

TEST(Recurrent, RequestsThatArriveTogetherShareOnePrefill) {
  Bench bench(recurrent(2));
  for (int choice = 0; choice < 3; ++choice) bench.add(repeated(5, 100), 1);
  EXPECT_EQ(bench.step(), (Rows{{1, 100}, {2, 4}, {3, 4}}));
}

TEST(Pipeline, APromptsChunksFollowEachOther) {
  Bench bench({.cache = {{{20}}}, .max_prefill_rows = 30, .stages = 2});
  bench.add(repeated(5, 100), 2);
  for (int step = 0; step < 3; ++step) EXPECT_EQ(bench.start(), (Rows{{1, 30}}));
  EXPECT_EQ(bench.start(), Rows{});
  bench.end();
  EXPECT_EQ(bench.start(), (Rows{{1, 10}}));
  bench.finish();
}

TEST(Pipeline, StreamsFallIntoAGroupForEachStage) {
  Bench bench({.cache = {{{20}}}, .stages = 3});
  for (TokenId token = 0; token < 5; ++token) bench.add(repeated(token, 2), 10);
  EXPECT_EQ(bench.start().size(), 5);
  bench.end();
  EXPECT_EQ(bench.start(), (Rows{{1, 1}, {2, 1}}));
  EXPECT_EQ(bench.start(), (Rows{{3, 1}, {4, 1}}));
  EXPECT_EQ(bench.start(), (Rows{{5, 1}}));
  EXPECT_EQ(bench.start(), Rows{});
  bench.end();
  EXPECT_EQ(bench.start(), (Rows{{1, 1}, {2, 1}}));
}

TEST(Pipeline, GroupsTakeTurnsEvenIfTheRingNeverFills) {
  Bench bench({.cache = {{{20}}}, .stages = 3});
  for (TokenId token = 0; token < 3; ++token) bench.add(repeated(token, 2), 10);
  bench.start();
  for (int step = 0; step < 9; ++step) {
    bench.end();
    EXPECT_EQ(bench.start(), (Rows{{1 + step % 3, 1}}));
  }
}

TEST(Pipeline, PagesStayUntilNoStepNamesThem) {
  Bench bench({.cache = {{{20}}, false}, .max_prefill_rows = 30, .stages = 2});
  Sequence& sequence = bench.add(repeated(5, 100), 2);
  bench.start();
  bench.start();
  EXPECT_FALSE(bench.scheduler.remove(sequence));
  EXPECT_EQ(bench.start(), Rows{});
  bench.end();
  EXPECT_EQ(bench.scheduler.pool().pages_in_use(), 7);
  bench.end();
  EXPECT_EQ(bench.scheduler.pool().pages_in_use(), 0);
}

TEST(Scheduler, EveryRowSeesItsOwnPrefixUnderAnyLoad) {
  int accepted = 0;
  int overlapped = 0;
  for (int seed = 0; seed < 600 && !HasFailure(); ++seed) {
    if (!is_in_share(seed, 6)) continue;
    SCOPED_TRACE(seed);
    Draws draw(seed);
    SchedulerOptions options{.cache = {{{draw.between(7, 20)}}, !draw.one_in(5)},
                             .max_prefill_rows = draw.between(1, 60),
                             .max_sequences = draw.between(1, 8)};
    if (draw.one_in(2)) options.cache.groups[0].window = draw.between(1, 50);
    // Narrower groups, with from just enough pages for one window.
    for (int window = options.cache.groups[0].window.value_or(60);
         window > 1 && options.cache.groups.size() < kMostCacheGroups && draw.one_in(2);) {
      window = draw.between(1, window - 1);
      options.cache.groups.push_back({divide_up(window, kPageTokens) + draw.between(1, 8), window});
    }
    if (draw.one_in(2)) options.max_extra_rows = draw.between(1, 40);
    if (draw.one_in(2)) {
      options.cache.states = {options.max_sequences, draw.between(0, 6), options.max_extra_rows};
    }
    options.cache.lookahead = draw.between(0, 1);
    options.stages = seed < 400 ? 1 : draw.between(2, 4);
    Bench bench(options, draw.between(1, 20), 2);
    std::vector<Sequence*> all;
    for (int request = 0; request < 15; ++request) {
      std::vector<TokenId> prompt = repeated(draw.between(0, 2), draw.between(1, 70));
      if (draw.one_in(2)) prompt[draw.between(0, static_cast<int>(prompt.size()) - 1)] = 9;
      all.push_back(&bench.add(prompt, draw.between(1, 40), draw.one_of({0, 0, 1})));
      for (int steps = draw.between(0, 8); steps > 0 && !bench.scheduler.idle(); --steps)
        bench.step();
      if (draw.one_in(5)) bench.scheduler.remove(*all[draw.between(0, request)]);
    }
    bench.finish();
    accepted += bench.accepted;
    overlapped += bench.overlapped;
  }
  EXPECT_GT(overlapped, 1000);
  EXPECT_GT(accepted, 1000);
}

}  // namespace
}  // namespace tandem
