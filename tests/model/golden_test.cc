#include <gtest/gtest.h>

#include "model/copies.h"
#include "support/sanitized_share.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

fs::path goldens() { return fs::path(TANDEM_FIXTURES) / "goldens"; }

std::vector<std::string> cases_with(const char* key) {
  std::vector<std::string> names;
  for (const fs::path& path : fs::directory_iterator(goldens())) {
    if (path.has_extension() && Json::parse(read_file(path)).contains(key))
      names.push_back(path.stem());
  }
  std::ranges::sort(names);
  return names;
}

// A case is a tiny model, perhaps with a changed config, with flags or with an adapter.
class Golden : public testing::TestWithParam<std::string> {
 protected:
  Golden() {
    if (golden_.contains("config")) checkpoint_.patch(golden_["config"].dump());
    if (golden_.contains("max_total_tokens"))
      options_.max_total_tokens = golden_["max_total_tokens"];
    if (golden_.contains("rope_scaling")) options_.rope.type = golden_["rope_scaling"];
    if (golden_.contains("rope_factor")) options_.rope.factor = golden_["rope_factor"];
    if (golden_.contains("adapter")) {
      options_.adapters = {{"tested", tiny_adapters(golden_["model"]) / golden_["adapter"]}};
    }
  }

  Logprobs run(Precision precision) const {
    return all_logprobs(checkpoint_.path(), precision, tokens_, options_);
  }

  Json golden_ = read_json_file(goldens() / (GetParam() + ".json"));
  std::vector<TokenId> tokens_ = golden_["tokens"];
  ModelCopy checkpoint_{golden_["model"]};
  SpecOptions options_;
};

TEST(Goldens, CoverEveryFamilyAndAdapter) {
  for (const std::string family : kFamilies) {
    ASSERT_GT(read_json_file(goldens() / (family + ".json"))["tokens"].size(), 2 * kSpanTokens);
    if (!fs::exists(tiny_adapters(family))) continue;
    for (const fs::path& adapter : fs::directory_iterator(tiny_adapters(family))) {
      EXPECT_TRUE(fs::exists(goldens() / (family + "_" + adapter.filename().string() + ".json")));
    }
  }
}

TEST_P(Golden, LogprobsMatchTransformers) {
  const Logprobs f32 = run(Precision::kF32);
  for (std::size_t i = 0; i + 1 < tokens_.size(); ++i) {
    ASSERT_NEAR(f32[i][tokens_[i + 1]], golden_["next_token_logprobs"][i], 1e-3) << i;
  }
  for (const auto& [position, expected] : golden_["all_logprobs"].items()) {
    const std::vector<double>& actual = f32[std::stoi(position)];
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t token = 0; token < actual.size(); ++token) {
      ASSERT_NEAR(actual[token], expected[token], 1e-3) << position;
    }
  }
}

// Each position's, in ascending order.
std::vector<double> divergences(const Logprobs& exact, const Logprobs& rough) {
  std::vector<double> result(exact.size());
  for (std::size_t i = 0; i < exact.size(); ++i) {
    for (std::size_t token = 0; token < exact[i].size(); ++token) {
      result[i] += std::exp(exact[i][token]) * (exact[i][token] - rough[i][token]);
    }
  }
  std::ranges::sort(result);
  return result;
}

class Rounding : public Golden {};

// Equal bits cannot show a wrong scale, which would equal itself. The quartiles are the worst of
// several equally fine ways to round.
TEST_P(Rounding, LosesNoMoreThanPlainRoundingInPyTorch) {
  const Logprobs f32 = run(Precision::kF32);
  const ModelProfile profile(spec_in(checkpoint_.path()), {});
  const bool routed = std::ranges::any_of(profile.kinds, [](const LayerCost& layer) {
    return layer.work.experts > 0 || layer.work.index_operations > 0;
  });
  for (const auto& [name, quartiles] : golden_["plain_rounding_quartiles"].items()) {
    const std::vector<double> actual = divergences(f32, run(parse_precision(name)));
    // With experts or an indexer, the top quartile and the mean are those of rows whose choice tips
    // over.
    for (std::size_t i = 0; i < (routed ? 2 : 3); ++i) {
      EXPECT_LT(actual[actual.size() * (i + 1) / 4], 1.25 * quartiles[i].get<double>()) << name;
    }
    if (routed) continue;
    EXPECT_LT(std::reduce(actual.begin(), actual.end()) / actual.size(),
              1.25 * golden_["plain_rounding_divergence"][name].get<double>())
        << name;
  }
}

constexpr auto kByName = [](const auto& each) { return each.param; };
INSTANTIATE_TEST_SUITE_P(Cases, Golden, testing::ValuesIn(cases_with("model")), kByName);
INSTANTIATE_TEST_SUITE_P(Cases, Rounding,
                         testing::ValuesIn(share_of(cases_with("plain_rounding_quartiles"), 8)),
                         kByName);

}  // namespace
}  // namespace tandem
