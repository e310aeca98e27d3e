// What is drafted and verified, on made-up machines with a fake clock.

#include <gmock/gmock.h>

#include <list>

#include "engine/plan.h"
#include "support/draws.h"

namespace tandem {
namespace {

// With VNNI eight rows cost little more than one; without it they cost twice as much.
constexpr KernelRates kWideMachine{20e9, 900e9, 150e9, 1e6};
constexpr KernelRates kNarrowMachine{20e9, 150e9, 80e9, 1e6};

CostModel costs_of(const KernelRates& rates, std::optional<ExpertSpec> experts = {}) {
  const ModelSpec spec{.vocab_size = 32000,
                       .hidden_size = 2048,
                       .mlp_size = 8192,
                       .heads = {32, 8, 64},
                       .layers = std::vector<LayerSpec>(16, {.experts = experts})};
  return {ModelCost(spec, Precision::kInt8), rates};
}

class Budget : public testing::Test {
 protected:
  // A stream with a chain of 16 tokens, each as likely as `odds` after the one before.
  Sequence& add_stream(float odds) {
    Sequence& sequence = streams_.emplace_back();
    sequence.draft.reset(16);
    for (int node = 0; node < 16; ++node)
      sequence.draft.add(node, 5, {.prior = odds, .odds = odds});
    pointers_.push_back(&sequence);
    return sequence;
  }

  // Returns how many tokens are chosen of each stream.
  std::vector<int> choose(const CostModel& costs, const DraftLimits& limits = {96},
                          double limit = 10, bool beside_prompts = false) {
    StepWork work;
    for (std::size_t i = 0; i < streams_.size(); ++i) work = costs.with(work, {100, 1, 0});
    DraftBudget(limits, 64).choose(pointers_, costs, {work, 100, limit, beside_prompts});
    std::vector<int> counts;
    for (const Sequence& sequence : streams_) {
      int& count = counts.emplace_back();
      for (int node = 1; node < sequence.draft.size(); ++node) count += sequence.draft[node].chosen;
    }
    return counts;
  }

  std::list<Sequence> streams_;
  std::vector<Sequence*> pointers_;
};

TEST_F(Budget, CheapRowsBuyLongerDrafts) {
  add_stream(0.8F);
  EXPECT_GE(choose(costs_of(kWideMachine))[0], 7);
  EXPECT_THAT(choose(costs_of(kNarrowMachine))[0], testing::AllOf(testing::Ge(2), testing::Le(5)));
}

TEST_F(Budget, GoesToTheSurestStreamsAndDownToNoneInAFullBatch) {
  add_stream(0.98F);
  add_stream(0.1F);
  EXPECT_THAT(choose(costs_of(kNarrowMachine)), testing::ElementsAre(testing::Ge(4), 0));
  streams_.clear();
  pointers_.clear();
  for (int i = 0; i < 32; ++i) add_stream(0.6F);
  EXPECT_THAT(choose(costs_of(kNarrowMachine)), testing::Each(0));
}

TEST_F(Budget, ARowThatWakesExpertsHasToBeSurer) {
  add_stream(0.5F);
  EXPECT_GT(choose(costs_of(kWideMachine))[0], 0);
  EXPECT_EQ(
      choose(costs_of(kWideMachine, ExpertSpec{{.experts = 64, .per_row = 4}, false, 4096}))[0], 0);
}

TEST_F(Budget, KeepsWithinTheStepsTimeAndYieldsToPrompts) {
  add_stream(0.95F);
  const CostModel costs = costs_of(kNarrowMachine);
  EXPECT_GT(choose(costs)[0], 5);
  EXPECT_EQ(choose(costs, {96}, costs.least_seconds())[0], 0);
  EXPECT_EQ(choose(costs, {96}, 10, true)[0], 5);
  EXPECT_LE(choose(costs, {96}, 2 * costs.least_seconds(), true)[0], 2);
  EXPECT_EQ(choose(costs, {3})[0], 3);
}

TEST_F(Budget, DraftersAreNotAskedForWhatWouldBeLeftOut) {
  const CostModel costs = costs_of(kWideMachine);
  const auto row_price = [&](int max_rows, double limit, bool beside_prompts) {
    const DraftRoom room{costs.with({}, {.rows = 1}), 0, limit, beside_prompts};
    return DraftBudget({max_rows}, 1).appetite(costs, room).row;
  };
  EXPECT_LT(row_price(96, 10, false), 0.1);
  EXPECT_EQ(row_price(96, 10, true), 0.75);
  EXPECT_EQ(row_price(96, costs.least_seconds(), false), 1);
  EXPECT_EQ(row_price(0, 10, false), 1);
}

TEST_F(Budget, AForcedCountIgnoresCostsAndAWidthOfOneGivesAChain) {
  DraftTree& tree = add_stream(0.01F).draft;
  const int sibling = tree.add(0, 6, {.prior = 0.005F, .odds = 0.005F});
  EXPECT_EQ(choose(costs_of(kNarrowMachine), {96, 3, 2})[0], 3);
  EXPECT_TRUE(tree[sibling].chosen);
  EXPECT_EQ(choose(costs_of(kNarrowMachine), {96, 3, 1})[0], 3);
  EXPECT_FALSE(tree[sibling].chosen);
}

TEST(Acceptance, OddsFollowWhatHappensEvenWithoutVerification) {
  for (const auto& [prior, percent] : {std::pair(0.9F, 10), {0.2F, 80}}) {
    Draws draw(1);
    DraftTree tree;
    Acceptance shared(4, 1000);
    Draft draft(tree, &shared);
    for (int step = 0; step < 3000; ++step) {
      tree.reset(1);
      tree.add(0, 5, draft.weigh(kMedusa, 3, prior));
      const TokenId token = draw.between(1, 100) <= percent ? 5 : 6;
      draft.learn({&token, 1});
    }
    EXPECT_NEAR(Draft(tree, &shared).weigh(kMedusa, 3, prior).odds, percent / 100.0, 0.05);
    EXPECT_FLOAT_EQ(draft.weigh(kMedusa, 4, prior).odds, prior);
  }
}

}  // namespace
}  // namespace tandem
