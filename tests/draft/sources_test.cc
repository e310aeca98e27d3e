// Where drafts come from, other than one request's own text and hidden states.

#include <gmock/gmock.h>

#include <set>

#include "draft/drafting.h"
#include "draft/reply_index.h"
#include "support/draws.h"
#include "support/sanitized_share.h"

namespace tandem {
namespace {

// At this temperature the trained models say much that no drafter expects.
Request hot_request(std::uint64_t seed, int max_tokens) {
  return {.prompt = {35, 50, 41, 38, 44},
          .max_tokens = max_tokens,
          .sampling = {.temperature = 4, .top_k = 24},
          .seed = seed};
}

std::vector<std::pair<TokenId, float>> nodes_of(const DraftTree& tree) {
  std::vector<std::pair<TokenId, float>> nodes;
  for (int node = 1; node < tree.size(); ++node)
    nodes.emplace_back(tree[node].token, tree[node].chance);
  return nodes;
}

class EveryCachingDrafter : public testing::TestWithParam<const char*> {};

// A drafter's cache has to follow whatever is kept of a draft, a branch's page included.
TEST_P(EveryCachingDrafter, DraftsAsIfItHadReadTheTokensAsAPrompt) {
  const EngineOptions options{
      .prefix_cache = false,
      .draft = {.fixed_tokens = 32, .width = 8, .drafter = fixture(GetParam())}};
  Drafting running(fixture("drafting/llama"), options);
  Drafting fresh(fixture("drafting/llama"), options);
  Request asked = hot_request(1, 400);
  const auto request = running.add(asked);
  int branches_kept = 0;
  for (running.step(); request->known() < 150;) {
    const DraftTree before = running.tree_of(*request);
    const int known = request->known();
    running.step();
    const int first = before.child(0, request->tokens[known]);
    branches_kept +=
        request->known() > known + 1 && before[first].chance < before.best_acceptance(0);

    asked.prompt.assign(request->tokens.begin(), request->tokens.end() - 1);
    const auto again = fresh.add(asked);
    fresh.step();
    ASSERT_EQ(nodes_of(running.tree_of(*request)), nodes_of(fresh.tree_of(*again)))
        << request->known();
    again->cancel();
  }
  EXPECT_GT(branches_kept, 2);
}

INSTANTIATE_TEST_SUITE_P(
    Kinds, EveryCachingDrafter,
    testing::ValuesIn(share_of(std::vector{"drafting/eagle1", "drafting/eagle3_speculators",
                                           "drafting/dflash_speculators", "drafting/deepseek_v3",
                                           "drafting/qwen3_5"},
                               5)));

// Without the sampler's noise it would be right about a tenth of the time.
TEST(DraftModel, ThatIsTheModelItselfForeseesSampledTokens) {
  Drafting drafting(
      fixture("drafting/llama"),
      {.precision = Precision::kF32,
       .draft = {.fixed_tokens = 1, .width = 1, .drafter = fixture("drafting/llama")}});
  Request request = hot_request(2, 300);
  request.sampling.top_k = SamplerPreview::kMostGuesses;
  const auto done = drafting.finish(request);
  EXPECT_GT(drafting.total.accepted, 0.98 * drafting.total.drafted);
  EXPECT_GT(drafting.total.drafted, 140);
  EXPECT_GT(std::set(done->tokens.begin(), done->tokens.end()).size(), 20);
}

// Its pool holds one of them at a time, as the model's does; but it learns of no preemption.
TEST(DraftModel, TakesPagesAndStatesFromSequencesThatWait) {
  for (const char* drafter : {"drafting/llama", "drafting/qwen3_5"}) {
    Drafting drafting(fixture("drafting/llama"),
                      {.kv_cache_tokens = 160,
                       .draft = {.fixed_tokens = 3, .width = 1, .drafter = fixture(drafter)}});
    std::vector<std::shared_ptr<RequestState>> requests(6);
    for (int i = 0; auto& request : requests)
      request = drafting.add({35 + i++, 50, 41, 38, 44}, 120);
    while (!std::ranges::all_of(requests, &RequestState::ended)) drafting.step();
    EXPECT_GT(drafting.total.accepted, 6 * 120 / 2) << drafter;
  }
}

// Here reading a prompt of 600 tokens costs the drafter about ten of the model's steps.
class LazyDraftModel : public testing::Test {
 protected:
  // Returns after how many steps there is a draft, if within 30.
  std::optional<int> steps_until_a_draft(int max_tokens, std::string_view salt = "") {
    const Request request{
        .prompt = prompt_, .max_tokens = max_tokens, .cache_salt = sha256_of({salt})};
    Draft draft(nullptr);
    draft.memories[kModel] = drafter_->open(request);
    const Progress progress{.tokens = prompt_, .draft = &draft, .wants_draft = true};
    int steps = 0;
    for (; draft.tree().size() == 1 && steps < 30; ++steps) {
      draft.tree().reset(1);
      drafter_->advance({&progress, 1}, {}, {.operation = 2.7e-8});
    }
    drafter_->close(prompt_, draft.memories[kModel].get());
    return steps < 30 ? std::optional(steps) : std::nullopt;
  }

 private:
  std::vector<TokenId> prompt_ = Draws(1).integers(600, 300);
  LoadedEngine engine_{fixture("drafting/llama"),
                       {.draft = {.drafter = fixture("drafting/llama")}}};
  std::unique_ptr<Drafter> drafter_ = load_model_drafter({engine_.cpu,
                                                          *engine_.backend,
                                                          engine_.blueprint.checkpoint,
                                                          engine_.blueprint.spec,
                                                          engine_.plan.model,
                                                          {},
                                                          {},
                                                          true},
                                                         *engine_.blueprint.speculation.learned());
};

TEST_F(LazyDraftModel, ReadsAPromptInPiecesOnceThatPaysAndOnlyOnceForEachSalt) {
  EXPECT_EQ(steps_until_a_draft(4), std::nullopt);
  EXPECT_THAT(steps_until_a_draft(200),
              testing::Optional(testing::AllOf(testing::Ge(4), testing::Le(9))));
  EXPECT_EQ(steps_until_a_draft(4), 1);
  EXPECT_EQ(steps_until_a_draft(4, "other"), std::nullopt);
}

TEST(Prediction, IsFollowedPastItsMistakes) {
  Drafting plain(fixture("drafting/llama"), {.draft = {.enabled = false}});
  Request request = hot_request(3, 200);
  const std::vector<TokenId> expected = plain.finish(request)->tokens;
  request.prediction.assign(expected.begin() + std::ssize(request.prompt), expected.end());
  request.prediction.erase(request.prediction.begin() + 150, request.prediction.begin() + 160);
  request.prediction.insert(request.prediction.begin() + 100, 7, 9);
  request.prediction[50] = 9;
  Drafting drafting(fixture("drafting/llama"), {.draft = {.fixed_tokens = 16}});
  EXPECT_EQ(drafting.finish(request)->tokens, expected);
  EXPECT_GT(drafting.total.accepted, 160);
}

TEST(ReplyIndex, FindsWhatFollowedOnlyWithinItsScope) {
  ReplyIndex index;
  const std::vector<TokenId> reply = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  index.add({}, reply);
  index.add({}, std::vector<TokenId>{20, 7, 8, 9, 21});
  const std::vector<TokenId> asked = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  auto match = index.find({}, asked);
  ASSERT_TRUE(match);
  EXPECT_EQ(match->length, 9);
  EXPECT_THAT(match->following, testing::ElementsAre(10, 11));
  match = index.find({}, std::span(asked).last(3));
  ASSERT_TRUE(match);
  EXPECT_THAT(match->following, testing::ElementsAre(21));
  EXPECT_FALSE(index.find({}, reply));
  EXPECT_FALSE(index.find({.adapter = 1}, asked));
  EXPECT_FALSE(index.find({.salt = sha256_of({"other"})}, asked));
}

TEST(ReplyIndex, ForgetsTheOldestAndNeverGivesAnotherScopesTokens) {
  Draws draw(1);
  ReplyIndex index(64);
  std::vector<std::vector<TokenId>> replies;
  int found = 0;
  for (int round = 0; round < 500; ++round) {
    // Each scope has tokens of its own, but for the first three.
    std::vector<TokenId>& reply = replies.emplace_back(draw.integers(draw.between(4, 90), 3));
    for (TokenId& token : std::span(reply).subspan(3)) token += 10 * (1 + round % 2);
    index.add({round % 2}, reply);
    const auto match =
        index.find({0}, std::span(replies[draw.between(std::max(0, round - 3), round)]).first(3));
    if (!match) continue;
    ++found;
    EXPECT_THAT(match->following, testing::Each(testing::AllOf(testing::Ge(10), testing::Lt(20))));
  }
  EXPECT_GT(found, 10);
}

}  // namespace
}  // namespace tandem
