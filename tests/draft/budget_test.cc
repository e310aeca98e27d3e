// What is drafted and verified, on made-up machines with a fake clock.

#include <gmock/gmock.h>

#include <list>

#include "draft/draft_selector.h"
#include "support/configs.h"
#include "support/draws.h"

namespace tandem {
namespace {

// With VNNI eight rows cost little more than one; without it they cost twice as much.
constexpr KernelRates kWideMachine{20e9, 900e9, 150e9, 1e6};
constexpr KernelRates kNarrowMachine{20e9, 150e9, 80e9, 1e6};

CostModel costs_of(
    const KernelRates& rates,
    const std::string& family = R"("model_type": "llama", "intermediate_size": 8192)") {
  const ModelSpec spec = spec_of("{" + family + R"(, "vocab_size": 32000, "hidden_size": 2048,
    "num_hidden_layers": 16, "num_attention_heads": 32, "num_key_value_heads": 8})");
  return {ModelCost(ModelProfile(spec, {})), rates};
}

class Budget : public testing::Test {
 protected:
  // A stream with a chain of 16 tokens, each this likely after the one before.
  DraftTree& add_stream(float acceptance) {
    DraftTree& tree = trees_.emplace_back();
    tree.reset(16);
    for (int node = 0; node < 16; ++node)
      tree.add(node, 5, {.prior = acceptance, .acceptance = acceptance});
    return tree;
  }

  // Returns how many tokens are chosen of each stream.
  std::vector<int> choose(const CostModel& costs, const DraftLimits& limits = {96},
                          double limit = 10, bool beside_prompts = false) {
    StepWork work;
    std::vector<PlacedTree> drafts;
    for (DraftTree& tree : trees_) {
      work = costs.with(work, {100, 1, 0});
      drafts.push_back({&tree});
    }
    DraftSelector(limits, 64).choose(drafts, costs, {work, 100, limit, beside_prompts});
    std::vector<int> counts;
    for (const DraftTree& tree : trees_) {
      int& count = counts.emplace_back();
      for (int node = 1; node < tree.size(); ++node) count += tree[node].chosen;
    }
    return counts;
  }

  std::list<DraftTree> trees_;
};

TEST_F(Budget, CheapRowsBuyLongerDrafts) {
  add_stream(0.8F);
  EXPECT_GE(choose(costs_of(kWideMachine))[0], 7);
  EXPECT_THAT(choose(costs_of(kNarrowMachine))[0], testing::AllOf(testing::Ge(2), testing::Le(5)));
}

TEST_F(Budget, LearnsWhereATileOfRowsEnds) {
  const CostModel smooth = costs_of(kNarrowMachine);
  CostModel costs = smooth;
  Draws draw(1);
  for (int step = 0; step < 600; ++step) {
    const int rows = draw.between(1, 8);
    costs.learn(costs.with({}, {100, rows, 0}),
                smooth.seconds(smooth.with({}, {100, rows <= 4 ? 2 : 7, 0})));
  }
  for (const float acceptance : {0.5F, 0.65F, 0.8F}) {
    trees_.clear();
    add_stream(acceptance);
    EXPECT_EQ(choose(costs)[0], 3) << acceptance;
  }
}

TEST_F(Budget, GoesToTheSurestStreamsAndDownToNoneInAFullBatch) {
  add_stream(0.98F);
  add_stream(0.1F);
  EXPECT_THAT(choose(costs_of(kNarrowMachine)), testing::ElementsAre(testing::Ge(4), 0));
  trees_.clear();
  for (int i = 0; i < 32; ++i) add_stream(0.6F);
  EXPECT_THAT(choose(costs_of(kNarrowMachine)), testing::Each(0));
}

TEST_F(Budget, ARowThatWakesExpertsHasToBeSurer) {
  add_stream(0.5F);
  EXPECT_GT(choose(costs_of(kWideMachine))[0], 0);
  EXPECT_EQ(choose(costs_of(kWideMachine, R"("model_type": "mixtral", "intermediate_size": 4096,
    "num_local_experts": 64, "num_experts_per_tok": 4)"))[0],
            0);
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
    const StepRoom room{costs.with({}, {.rows = 1}), 0, limit, beside_prompts};
    return DraftSelector({max_rows}, 1).budget(costs, room).row;
  };
  EXPECT_LT(row_price(96, 10, false), 0.1);
  EXPECT_EQ(row_price(96, 10, true), 0.75);
  EXPECT_EQ(row_price(96, costs.least_seconds(), false), 1);
  EXPECT_EQ(row_price(0, 10, false), 1);
}

TEST_F(Budget, AFixedCountIgnoresCostsAndAWidthOfOneGivesAChain) {
  DraftTree& tree = add_stream(0.01F);
  const int sibling = tree.add(0, 6, {.prior = 0.005F, .acceptance = 0.005F});
  EXPECT_EQ(choose(costs_of(kNarrowMachine), {96, 3, 2})[0], 3);
  EXPECT_TRUE(tree[sibling].chosen);
  EXPECT_EQ(choose(costs_of(kNarrowMachine), {96, 3, 1})[0], 3);
  EXPECT_FALSE(tree[sibling].chosen);
}

TEST(Calibration, ProbabilitiesFollowWhatHappensEvenWithoutVerification) {
  for (const auto& [prior, percent] : {std::pair(0.9F, 10), {0.2F, 80}}) {
    Draws draw(1);
    Calibration shared(4, 1000);
    Draft draft(&shared);
    DraftTree& tree = draft.tree();
    for (int step = 0; step < 3000; ++step) {
      tree.reset(1);
      tree.add(0, 5, draft.weigh(kMedusa, 3, prior));
      const TokenId token = draw.between(1, 100) <= percent ? 5 : 6;
      draft.learn({&token, 1});
    }
    EXPECT_NEAR(Draft(&shared).weigh(kMedusa, 3, prior).acceptance, percent / 100.0, 0.05);
    EXPECT_FLOAT_EQ(draft.weigh(kMedusa, 4, prior).acceptance, prior);
  }
}

}  // namespace
}  // namespace tandem
