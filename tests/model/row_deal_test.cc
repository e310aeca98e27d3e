#include "model/row_deal.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "support/draws.h"

namespace tandem {
namespace {

using testing::ElementsAre;

Step step_of(const std::vector<int>& lengths) {
  Step step;
  for (int sequence = 0; sequence < std::ssize(lengths); ++sequence) {
    for (int position = 0; position < lengths[sequence]; ++position) {
      step.rows.push_back({0, position, sequence, position + 1 == lengths[sequence]});
    }
  }
  return step;
}

std::vector<int> rows_of(const RowDeal& deal, int member) {
  return {deal.rows_of(member).begin(), deal.rows_of(member).end()};
}

TEST(RowDeal, GoesInZigzag) {
  RowDeal deal({3}, 12);
  deal.deal(step_of({12}));
  EXPECT_THAT(rows_of(deal, 0), ElementsAre(0, 1, 10, 11));
  EXPECT_THAT(rows_of(deal, 1), ElementsAre(2, 3, 8, 9));
  EXPECT_THAT(rows_of(deal, 2), ElementsAre(4, 5, 6, 7));
}

TEST(RowDeal, ASmallStepIsEveryMembersWhole) {
  RowDeal deal({.size = 2, .least_rows = 4}, 12);
  deal.deal(step_of({2, 1}));
  EXPECT_FALSE(deal.dealt());
  EXPECT_THAT(rows_of(deal, 1), ElementsAre(0, 1, 2));
}

TEST(RowDeal, TheFirstMemberCanKeepTheRowsThatAreRead) {
  RowDeal deal({2}, 12, RowDeal::ReadRows::kKeptByFirst);
  deal.deal(step_of({5, 1}));
  EXPECT_THAT(rows_of(deal, 0), ElementsAre(0, 3, 4, 5));
  EXPECT_THAT(rows_of(deal, 1), ElementsAre(1, 2));
}

TEST(RowDeal, IsEvenForAnyGroupAndAnyLengths) {
  for (int seed = 0; seed < 300; ++seed) {
    Draws draw(seed);
    const int members = draw.between(2, 9);
    std::vector<int> lengths(draw.between(1, 12));
    for (int& length : lengths) length = draw.one_of({1, draw.between(1, 200)});
    const Step step = step_of(lengths);
    const int count = static_cast<int>(step.rows.size());
    RowDeal deal({members}, count);
    deal.deal(step);
    ASSERT_EQ(deal.dealt(), count >= members);
    if (!deal.dealt()) continue;

    const auto keys_seen = [&](int sum, int row) { return sum + step.rows[row].position + 1; };
    std::vector<int> all(count);
    std::iota(all.begin(), all.end(), 0);
    const int keys = std::accumulate(all.begin(), all.end(), 0, keys_seen);
    std::vector<int> dealt;
    for (int member = 0; member < members; ++member) {
      const std::vector<int> own = rows_of(deal, member);
      EXPECT_TRUE(std::ranges::is_sorted(own));
      EXPECT_NEAR(own.size(), 1.0 * count / members, 0.99) << seed;
      // Each sequence can be off by about two of its longest rows.
      EXPECT_NEAR(std::accumulate(own.begin(), own.end(), 0, keys_seen), 1.0 * keys / members,
                  2 * count)
          << seed;
      dealt.insert(dealt.end(), own.begin(), own.end());
    }
    std::ranges::sort(dealt);
    EXPECT_EQ(dealt, all) << seed;
  }
}

}  // namespace
}  // namespace tandem
