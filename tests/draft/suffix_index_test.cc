#include "draft/suffix_index.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "support/draws.h"

namespace tandem {
namespace {

// How far the text before `end` agrees with the end of the whole.
int agreement(const std::vector<TokenId>& text, int end) {
  int length = 0;
  while (length < end && text[end - 1 - length] == text[text.size() - 1 - length]) ++length;
  return length;
}

TEST(SuffixIndex, FindsTheLongestEarlierSuffixAfterEveryToken) {
  for (int seed = 0; seed < 30; ++seed) {
    Draws draw(seed);
    const int alphabet = draw.one_of({1, 2, 3, 20});
    SuffixIndex index(draw.one_of({1, 200}));
    std::vector<TokenId> text;
    for (const TokenId token : draw.integers(150, alphabet)) {
      text.push_back(token);
      index.append(token);
      int longest = 0;
      for (int end = 1; end < std::ssize(text); ++end)
        longest = std::max(longest, agreement(text, end));
      std::array<SuffixIndex::Match, 4> room;
      const auto matches = index.find(room);
      ASSERT_EQ(matches.empty() ? 0 : matches.front().length, longest) << seed;
      for (const auto [length, next] : matches) {
        ASSERT_LT(next, std::ssize(text));
        ASSERT_GE(agreement(text, next), length);
      }
    }
  }
}

TEST(SuffixIndex, PrefersARecentOccurrence) {
  SuffixIndex index(10);
  for (const TokenId token : {7, 1, 7, 2, 7, 3, 7}) index.append(token);
  std::array<SuffixIndex::Match, 1> room;
  EXPECT_EQ(index.find(room).front().next, 5);
}

// Quadratic work would take hours at this length.
TEST(SuffixIndex, OneRepeatedTokenIsNoWorseThanOtherText) {
  constexpr int kLength = 1'000'000;
  SuffixIndex index(kLength);
  std::array<SuffixIndex::Match, 8> room;
  for (int i = 0; i < kLength; ++i) {
    index.append(5);
    index.find(room);
  }
  EXPECT_EQ(room.front().length, kLength - 1);
}

}  // namespace
}  // namespace tandem
