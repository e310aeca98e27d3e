#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "model/run_model.h"
#include "support/tiny_models.h"

namespace tandem {
namespace {

class Golden : public testing::TestWithParam<const char*> {
 protected:
  Json golden_ = read_json_file(std::string(TANDEM_FIXTURES) + "/goldens/" + GetParam() + ".json");
  std::vector<TokenId> tokens_ = golden_["tokens"];
  std::vector<std::vector<double>> f32_ =
      all_logprobs(tiny_model(GetParam()), Precision::kF32, tokens_);
};

TEST_P(Golden, LogprobsMatchTransformers) {
  ASSERT_GT(tokens_.size(), 2 * kSpanTokens);
  for (std::size_t i = 0; i + 1 < tokens_.size(); ++i) {
    ASSERT_NEAR(f32_[i][tokens_[i + 1]], golden_["next_token_logprobs"][i], 1e-3) << i;
  }
  for (const auto& [position, expected] : golden_["all_logprobs"].items()) {
    const std::vector<double>& actual = f32_[std::stoi(position)];
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t token = 0; token < actual.size(); ++token) {
      ASSERT_NEAR(actual[token], expected[token], 1e-3) << position;
    }
  }
}

// Equal bits cannot show a wrong scale, which would equal itself.
TEST_P(Golden, LowerPrecisionsLoseNoMoreThanPlainRoundingInPyTorch) {
  for (const auto& [name, plain] : golden_["plain_rounding_divergence"].items()) {
    const Precision precision = parse_precision(name);
    const auto actual = all_logprobs(tiny_model(GetParam()), precision, tokens_);
    double divergence = 0;
    for (std::size_t i = 0; i < f32_.size(); ++i) {
      for (std::size_t token = 0; token < f32_[i].size(); ++token) {
        divergence += std::exp(f32_[i][token]) * (f32_[i][token] - actual[i][token]);
      }
    }
    EXPECT_LT(divergence / f32_.size(), 1.25 * plain.get<double>()) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(Families, Golden, testing::ValuesIn(kFamilies),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace tandem
