#include "model/tensor_share.h"

#include <gtest/gtest.h>

#include "support/draws.h"

namespace tandem {
namespace {

void expect_cover(const Split& split, int member, int count) {
  EXPECT_GT(split.own.size(), 0);
  if (split.is_whole()) {
    EXPECT_EQ(split.own, (Interval{0, count}));
    return;
  }
  int end = 0;
  for (const Interval each : split.sent) EXPECT_EQ(each.first, std::exchange(end, each.end));
  EXPECT_EQ(end, count);
  EXPECT_TRUE(split.sent[member].size() == 0 || split.sent[member] == split.own);
}

TEST(TensorShare, FollowsTheWeightsInWholePanels) {
  const TensorShare share{{3, 1}, 1};
  EXPECT_EQ(share.split_outputs(8192, 2048).sent, (std::vector<Interval>{{0, 6144}, {6144, 8192}}));
  EXPECT_EQ(share.split_outputs(100, 100).own, (Interval{96, 100}));
  EXPECT_TRUE(share.split_outputs(128, 2048).is_whole());
}

TEST(TensorShare, KeepsQueriesWithTheirCacheHead) {
  const HeadSplit uneven = TensorShare{{1, 1}, 1}.split_heads({9, 3, 64});
  EXPECT_EQ(uneven.query_heads.own, (Interval{6, 9}));
  EXPECT_EQ(uneven.cache_heads, (Interval{2, 3}));
  const HeadSplit shared = TensorShare{{1, 1, 1, 1}, 3}.split_heads({16, 2, 128});
  EXPECT_EQ(shared.query_heads.own, (Interval{12, 16}));
  EXPECT_EQ(shared.cache_heads, (Interval{1, 2}));
}

TEST(TensorShare, GivesEveryColumnAndHeadToOneMember) {
  Draws draw(1);
  for (int trial = 0; trial < 2000; ++trial) {
    TensorShare share{draw.integers(draw.between(1, 9), 8)};
    for (int& weight : share.weights) ++weight;
    share.member = draw.between(0, share.members() - 1);
    const int columns = draw.between(1, 400);
    expect_cover(share.split(columns, kPanel), share.member, columns);

    const int sharing = draw.between(1, 7);
    const int cached = draw.between(1, 8);
    const HeadShape shape{sharing * cached, cached, draw.one_of({20, 48, 64, 80})};
    const auto [queries, cache_heads] = share.split_heads(shape);
    expect_cover(queries, share.member, shape.query_heads);
    EXPECT_EQ(cache_heads,
              (Interval{queries.own.first / sharing, divide_up(queries.own.end, sharing)}));
    EXPECT_EQ(queries.own.size() % cache_heads.size(), 0);
    EXPECT_EQ(queries.own.first * shape.head_size % kPanel, 0);
    EXPECT_EQ(cache_heads.first * shape.head_size % kPanel, 0);
  }
}

}  // namespace
}  // namespace tandem
