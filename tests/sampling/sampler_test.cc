#include "sampling/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/cpu.h"
#include "sampling/random.h"
#include "support/draws.h"

namespace tandem {
namespace {

// Keeps the tokens whose surprise is nearest to the entropy.
std::vector<double> keep_typical(const std::vector<double>& chances, double share) {
  double entropy = 0;
  std::vector<int> order;
  for (int token = 0; token < std::ssize(chances); ++token) {
    if (chances[token] == 0) continue;
    entropy -= chances[token] * std::log(chances[token]);
    order.push_back(token);
  }
  std::ranges::sort(order, {}, [&](int token) {
    return std::pair(std::abs(-std::log(chances[token]) - entropy), token);
  });
  std::vector<double> result(chances.size());
  double kept = 0;
  for (const int token : order) {
    if (kept >= share) break;
    kept += result[token] = chances[token];
  }
  for (double& probability : result) probability /= kept;
  return result;
}

// The textbook way: sort, cut, normalize.
std::vector<double> reference(const std::vector<float>& logits, const SamplingOptions& options) {
  std::vector<int> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int token) { return std::pair(-logits[token], token); });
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
  return options.typical_p < 1 ? keep_typical(result, options.typical_p) : result;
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
  Sampler sampler_{cpu_.kernels(), arena_, kVocab};
};

TEST_F(SamplerTest, DrawsFromTheTextbookDistribution) {
#ifdef __SANITIZE_ADDRESS__
  constexpr int kPoints = 1'000;  // a draw takes fifty times as long there
#else
  constexpr int kPoints = 20'000;
#endif
  Draws draw(1);
  for (int trial = 0; trial < 60; ++trial) {
    std::vector<float> logits = draw.normals(kVocab, draw.one_of({0.01F, 1.F, 5.F}));
    if (draw.one_in(3)) std::ranges::transform(logits, logits.begin(), roundf);  // ties
    const SamplingOptions options{.temperature = draw.one_of({0.3F, 1.F, 2.F}),
                                  .top_k = draw.one_of({0, 0, 1, 2, 41, 1000}),
                                  .top_p = draw.one_of({1.F, 1.F, 0.913F, 0.377F, 0.F}),
                                  .min_p = draw.one_of({0.F, 0.F, 0.07F, 1.F}),
                                  .typical_p = draw.one_of({1.F, 1.F, 0.211F, 0.877F})};
    std::vector<int> counts(kVocab);
    for (std::uint32_t point = 0; point < kPoints; ++point) {
      ++counts[pick(logits, options, random_bits(trial, 0, point))];
    }
    const std::vector<double> expected = reference(logits, options);
    double chi_squared = 0;
    int cells = 0;
    for (int token = 0; token < kVocab; ++token) {
      const double mean = expected[token] * kPoints;
      ASSERT_NEAR(counts[token], mean, mean == 0 ? 0 : 2 + 4.5 * std::sqrt(mean))
          << "trial " << trial << ", token " << token;
      if (mean < 10) continue;
      chi_squared += (counts[token] - mean) * (counts[token] - mean) / mean;
      ++cells;
    }
    ASSERT_LE(chi_squared, cells + 4.5 * std::sqrt(2 * cells)) << "trial " << trial;
    const std::uint64_t random = draw.bits();
    const ScoredToken scored =
        sampler_.pick_scored(logits, options, Penalties(options, {}, 0), random, 3);
    ASSERT_EQ(scored.token, pick(logits, options, random));
    ASSERT_NEAR(scored.logprob, std::log(expected[scored.token]), 1e-4);
    ASSERT_NEAR(scored.top.at(0).logprob, std::log(std::ranges::max(expected)), 1e-4);
    for (const auto [token, logprob] : scored.top)
      ASSERT_NEAR(std::exp(logprob), expected[token], 1e-4);
  }
}

// With shared Gumbel noise both draw token i with the chance 1 / sum_j max(p_j / p_i, q_j / q_i).
TEST_F(SamplerTest, SimilarDistributionsMostlyDrawTheSameToken) {
  constexpr int kPoints = 20'000;
  Draws draw(2);
  const std::vector<float> logits = draw.normals(kVocab, 2);
  std::vector<float> similar = draw.normals(kVocab, 0.5F);
  std::ranges::transform(similar, logits, similar.begin(), std::plus());
  const std::vector<double> p = reference(logits, {});
  const std::vector<double> q = reference(similar, {});
  double expected = 0;
  for (int i = 0; i < kVocab; ++i) {
    double sum = 0;
    for (int j = 0; j < kVocab; ++j) sum += std::max(p[j] / p[i], q[j] / q[i]);
    expected += 1 / sum;
  }
  int same = 0;
  for (std::uint32_t position = 0; position < kPoints; ++position) {
    const std::uint64_t random = random_bits(1, 0, position);
    same += pick(logits, {}, random) == pick(similar, {}, random);
  }
  EXPECT_GT(expected, 0.7);
  EXPECT_NEAR(1.0 * same / kPoints, expected, 0.015);
}

TEST_F(SamplerTest, ExtremeSettingsStillPickTheLikeliestToken) {
  std::vector<float> logits(kVocab, -1);
  logits[9] = logits[70] = 3;
  EXPECT_EQ(pick(logits, {.temperature = 0}, ~0ULL), 9);
  const TokenId coldest = pick(logits, {.temperature = 1e-44F}, 0);
  EXPECT_TRUE(coldest == 9 || coldest == 70) << coldest;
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

TEST(Penalties, TgisFrequencyPenaltyIsAShareOfPromptAndOutput) {
  const std::vector<TokenId> prompt = {1, 0, 1};
  Penalties penalties({.share_penalty = 2}, prompt, 1);
  penalties.add_output(1);
  std::vector<float> logits = {4, 4, 4};
  penalties.apply(logits);
  EXPECT_EQ(logits, (std::vector<float>{3.5F, 2.5F, 4}));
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
