#include "ops/routing.h"

#include <gmock/gmock.h>

#include <cmath>

#include "backends/cpu/cpu.h"

namespace tandem {
namespace {

using testing::ElementsAre;

std::vector<ExpertChoice> choose(const Routing& routing, const std::vector<float>& logits,
                                 const std::vector<float>& bias = {}) {
  const Cpu cpu(supported_isas().back(), 1);
  std::vector<float> scratch(routing.scratch_size());
  std::vector<ExpertChoice> choices(routing.per_row);
  route(cpu.kernels(), routing, logits, bias, scratch, choices);
  return choices;
}

auto chosen(int expert, float weight) {
  return testing::FieldsAre(expert, testing::FloatNear(weight, 1e-6));
}

TEST(Routing, TiesGoToTheLowerIndexAndChoicesAscend) {
  EXPECT_THAT(choose({.experts = 4, .per_row = 2}, {0, 0, 0, std::log(3.0F)}),
              ElementsAre(chosen(0, 0.25), chosen(3, 0.75)));
  EXPECT_THAT(choose({.experts = 4, .per_row = 1, .groups = 2, .normalized = false}, {0, 0, 0, 0}),
              ElementsAre(chosen(0, 0.25)));
}

TEST(Routing, AGroupIsRankedByItsBestOrByItsBestTwo) {
  Routing routing{.experts = 4, .per_row = 1, .sigmoid = true, .groups = 2, .scale = 2};
  EXPECT_THAT(choose(routing, {3, -9, 1, 2}), ElementsAre(chosen(0, 2)));
  routing.leaders = 2;
  EXPECT_THAT(choose(routing, {3, -9, 1, 2}), ElementsAre(chosen(3, 2)));
}

TEST(Routing, ABiasSwaysTheChoiceButNotTheWeight) {
  const Routing routing{.experts = 2, .per_row = 1, .sigmoid = true, .normalized = false};
  EXPECT_THAT(choose(routing, {5, 0}, {-3, -2}), ElementsAre(chosen(1, 0.5)));
}

TEST(Routing, LogitsThatAreNotNumbersStillNameExperts) {
  for (const ExpertChoice& choice :
       choose({.experts = 4, .per_row = 2, .groups = 2}, {NAN, NAN, NAN, NAN})) {
    EXPECT_THAT(choice.expert, testing::AnyOf(0, 1, 2, 3));
  }
}

}  // namespace
}  // namespace tandem
