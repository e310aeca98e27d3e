#include "engine/mask_workers.h"

#include <gtest/gtest.h>

#include <future>

#include "base/clock.h"

namespace tandem {
namespace {

constexpr double kEndlessSeconds = 600;

// Its masks are ready once the gate opens, and allow just the last token that it took.
class GatedConstraint final : public Constraint {
 public:
  explicit GatedConstraint(std::shared_future<void> gate) : gate_(std::move(gate)) {}

  std::optional<TokenMask> allowed() override {
    gate_.wait();
    word_ = 1U << last_;
    return TokenMask{{&word_, 1}};
  }
  void accept(TokenId token) override { last_ = token; }
  std::span<const TokenId> jump_forward() override { return {&last_, 1}; }

  void interrupt() override {}

 private:
  std::shared_future<void> gate_;
  TokenId last_ = 0;
  std::uint32_t word_ = 0;
};

TEST(MaskWorkers, NoMaskWaitsForSlowOnes) {
  std::promise<void> open;
  std::promise<void> closed;
  open.set_value();
  MaskWorkers workers({kEndlessSeconds, kEndlessSeconds, kEndlessSeconds});
  std::vector<std::shared_ptr<MaskTask>> slow(40);
  for (const auto gate = closed.get_future().share(); auto& task : slow)
    task = workers.adopt(std::make_unique<GatedConstraint>(gate));

  const auto quick = workers.adopt(std::make_unique<GatedConstraint>(open.get_future().share()));
  for (TokenId token = 0; token < 30; ++token) {
    EXPECT_TRUE(quick->has_mask({steady_seconds()}) && quick->mask().value().allows(token));
    quick->advance(token + 1, true);
    EXPECT_EQ(quick->jump_forward({steady_seconds()}).front(), token + 1);
  }
  for (const auto& task : slow) EXPECT_FALSE(task->has_mask_within(0));
  closed.set_value();
  for (const auto& task : slow) EXPECT_TRUE(task->has_mask_within(kEndlessSeconds));
}

}  // namespace
}  // namespace tandem
