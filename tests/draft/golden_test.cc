// Equal output cannot show a drafter that is wired wrongly: it only drafts badly.

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "draft/drafting.h"
#include "support/sanitized_share.h"

namespace tandem {
namespace {

class DraftGolden : public testing::TestWithParam<std::string> {
 protected:
  EngineOptions options(int tokens, int width, int chunk) const {
    EngineOptions options{.precision = Precision::kF32,
                          .max_batch_prefill_tokens = chunk,
                          .draft = {.fixed_tokens = tokens, .width = width}};
    if (golden_.contains("drafter")) options.draft.drafter = fixture(golden_["drafter"]);
    return options;
  }

  // Every node whose parent's path is in the golden must be among that path's likeliest.
  void check_tree(const DraftTree& tree, const Json& expected) {
    std::vector<std::string> paths(tree.size());
    for (int index = 1; index < tree.size(); ++index) {
      const DraftTree::Node& node = tree[index];
      const std::string& path = paths[node.parent];
      paths[index] = path + (path.empty() ? "" : ",") + std::to_string(node.token);
      if (!expected.contains(path)) continue;
      const auto found = std::ranges::find_if(
          expected[path], [&](const Json& each) { return each[0] == node.token; });
      ASSERT_NE(found, expected[path].end()) << paths[index];
      ASSERT_NEAR(std::log(node.proposals[0].prior), (*found)[1], 1e-3) << paths[index];
      ++checked_at_depth_[node.depth];
    }
  }

  void check_request(Drafting& drafting, const std::vector<TokenId>& prompt) {
    const auto request = drafting.add(prompt, static_cast<int>(output_.size()));
    while (!request->ended()) {
      drafting.step();
      const auto known = request->known() - std::ssize(prompt);
      if (request->ended() || known < 1 || known > std::ssize(golden_["drafts"])) continue;
      SCOPED_TRACE(known);
      check_tree(drafting.tree_of(*request), golden_["drafts"][known - 1]);
    }
    EXPECT_EQ(std::vector(request->tokens.begin() + std::ssize(prompt), request->tokens.end()),
              output_);
    cached_tokens_ = request->cached_tokens;
  }

  Json golden_ = read_json_file(fixture("goldens/drafts/" + GetParam() + ".json"));
  std::vector<TokenId> prompt_ = golden_["prompt"];
  std::vector<TokenId> output_ = golden_["output"];
  std::map<int, int> checked_at_depth_;
  int cached_tokens_ = 0;
};

TEST_P(DraftGolden, GuessesMatchPyTorchInChainsAndTreesAcrossChunks) {
  for (const auto& [tokens, width, chunk] :
       {std::tuple(1, 3, 512), {4, 1, 37}, {2, 2, 16}, {32, 3, 100}}) {
    Drafting drafting(fixture(golden_["model"]), options(tokens, width, chunk));
    check_request(drafting, prompt_);
  }
  for (const int depth : {1, 2, 3}) EXPECT_GE(checked_at_depth_[depth], 3) << depth;
}

TEST_P(DraftGolden, APrefixIsReusedOnlyWithTheTokenBehindIt) {
  Drafting drafting(fixture(golden_["model"]), options(4, 3, 512));
  std::vector<TokenId> other(prompt_.begin(), prompt_.begin() + 260);
  other[256] = 9;
  for (const auto request = drafting.add(other, 2); !request->ended();) drafting.step();
  for (const int least : {240, 256}) {
    check_request(drafting, prompt_);
    EXPECT_GE(cached_tokens_, least);
  }
}

class TrainedDrafter : public DraftGolden {};

TEST_P(TrainedDrafter, IsAcceptedAsOftenAsInPyTorch) {
  const double accuracy = golden_["first_step_accuracy"];
  for (const Precision precision : {Precision::kF32, Precision::kInt8}) {
    EngineOptions chosen = options(accuracy > 0.9 ? 3 : 1, 1, 64);
    chosen.precision = precision;
    Drafting drafting(fixture(golden_["model"]), chosen);
    for (const auto request = drafting.add(prompt_, 200); !request->ended();) drafting.step();
    EXPECT_GT(drafting.total.drafted, 100);
    EXPECT_GT(drafting.total.accepted, (accuracy - 0.1) * drafting.total.drafted);
  }
}

constexpr auto kByName = [](const auto& each) { return each.param; };
const auto kTrained =
    testing::Values("medusa_v1", "medusa_v2", "eagle1", "eagle3", "deepseek_v3", "qwen3_5");
INSTANTIATE_TEST_SUITE_P(Trained, DraftGolden, kTrained, kByName);
INSTANTIATE_TEST_SUITE_P(Random, DraftGolden,
                         testing::ValuesIn(share_of(
                             std::vector<std::string>{
                                 "random_deepseek_v3", "random_qwen3_5_moe", "random_qwen3_next",
                                 "random_qwen4_exp", "random_glm4_moe", "random_glm_moe_dsa",
                                 "model_gemma4", "eagle3_speculators", "eagle31_nemo",
                                 "mtp_attached", "dflash", "dflash_speculators", "model_granite",
                                 "model_mistral", "model_qwen3_5"},
                             3)),
                         kByName);
INSTANTIATE_TEST_SUITE_P(Trained, TrainedDrafter, kTrained, kByName);

}  // namespace
}  // namespace tandem
