#include "sampling/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sampling/random.h"
#include "support/draws.h"

namespace tandem {
namespace {

// The textbook way: sort, cut, normalize.
std::vector<double> reference(const std::vector<float>& logits, const SamplingOptions& options) {
  std::vector<int> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int token) { return logits[token]; });
  if (options.top_k > 0) order.resize(std::min<std::size_t>(order.size(), options.top_k));
  const auto weight = [&](int token) {
    return std::exp((1.0 * logits[token] - logits[order[0]]) / options.temperature);
  };
  double total = 0;
  for (const int token : order) total += weight(token);
  std::vector<double> result(logits.size());
  double kept = 0;
  for (const int token : order) {
    if (kept > 0 && (kept >= options.top_p * total || weight(token) < options.min_p)) break;
    kept += result[token] = weight(token);
  }
  for (double& probability : result) probability /= kept;
  return result;
}

class SamplerTest : public testing::Test {
 protected:
  static constexpr int kVocab = 150;

  TokenId pick(const std::vector<float>& logits, const SamplingOptions& options,
               std::uint64_t random) {
    return sampler_.pick(logits, options, Penalties(options, {}, 0), random);
  }

  Cpu cpu_{supported_isas().back(), 1};
  Arena arena_;
  Sampler sampler_{cpu_, arena_, kVocab};
};

TEST_F(SamplerTest, DrawsFromTheTextbookDistribution) {
  constexpr int kPoints = 512;  // evenly spaced, so that each token's share is known to 1/512
  Draws draw(1);
  for (int trial = 0; trial < 60; ++trial) {
    std::vector<float> logits = draw.normals(kVocab, draw.one_of({0.01F, 1.F, 5.F}));
    if (draw.one_in(3)) std::ranges::transform(logits, logits.begin(), roundf);  // ties
    const SamplingOptions options{.temperature = draw.one_of({0.3F, 1.F, 2.F}),
                                  .top_k = draw.one_of({0, 0, 1, 2, 41, 1000}),
                                  .top_p = draw.one_of({1.F, 1.F, 0.913F, 0.377F, 0.F}),
                                  .min_p = draw.one_of({0.F, 0.F, 0.07F, 1.F})};
    std::vector<int> counts(kVocab);
    for (std::uint64_t point = 0; point < kPoints; ++point) {
      ++counts[pick(logits, options, (2 * point + 1) << 54)];
    }
    const std::vector<double> expected = reference(logits, options);
    for (int token = 0; token < kVocab; ++token) {
      ASSERT_NEAR(counts[token], expected[token] * kPoints, expected[token] == 0 ? 0 : 1.01)
          << "trial " << trial << ", token " << token;
    }
  }
}

TEST_F(SamplerTest, ExtremeSettingsStillPickTheLikeliestToken) {
  std::vector<float> logits(kVocab, -1);
  logits[9] = logits[70] = 3;
  EXPECT_EQ(pick(logits, {.temperature = 0}, ~0ULL), 9);
  EXPECT_EQ(pick(logits, {.temperature = 1e-44F}, 0), 9);
  EXPECT_EQ(pick(logits, {.logit_bias = {{5, 100}}}, 0), 5);
  EXPECT_EQ(pick(logits, {.logit_bias = {{9, -100}}, .temperature = 0}, 0), 70);
  std::ranges::fill(logits, NAN);
  EXPECT_EQ(pick(logits, {.top_k = 5, .top_p = 0.5F}, 0), 0);
}

TEST_F(SamplerTest, ScoresAreLogSoftmaxLikeliestFirst) {
  std::vector<float> logits(kVocab, -1000);
  logits[100] = std::log(2.F);
  logits[3] = logits[40] = 0;
  const ScoredToken scored = sampler_.score(logits, 40, 3);
  EXPECT_FLOAT_EQ(scored.logprob, std::log(0.25F));
  ASSERT_EQ(scored.top.size(), 3);
  EXPECT_FLOAT_EQ(scored.top[0].logprob, std::log(0.5F));
  EXPECT_EQ((std::vector{scored.top[0].token, scored.top[1].token, scored.top[2].token}),
            (std::vector{100, 3, 40}));
  EXPECT_EQ(sampler_.score(logits, 0, 1000).top.size(), kVocab);
}

TEST(Penalties, RepetitionCountsThePromptAndTheOthersOnlyTheOutput) {
  const std::vector<TokenId> prompt = {1, 0, 1, 2};
  Penalties penalties({.logit_bias = {{4, 1.5F}},
                       .repetition_penalty = 2,
                       .frequency_penalty = 0.25F,
                       .presence_penalty = 1},
                      prompt, 3);
  for (const TokenId token : {3, 2, 3}) penalties.add_output(token);
  std::vector<float> logits = {4, -4, 4, 4, 4, 4};
  penalties.apply(logits);
  EXPECT_EQ(logits, (std::vector<float>{2, -8, 0.75F, 0.5F, 5.5F, 4}));
}

TEST(Random, IsUniformAlongSeedsChoicesAndPositions) {
  for (int axis = 0; axis < 3; ++axis) {
    std::array<int, 16> counts{};
    for (std::uint32_t i = 0; i < 16'000; ++i) {
      ++counts[random_bits(axis == 0 ? i : 0, axis == 1 ? i : 0, axis == 2 ? i : 0) >> 60];
    }
    for (const int count : counts) EXPECT_NEAR(count, 1000, 125);  // four standard deviations
  }
}

}  // namespace
}  // namespace tandem
