#include <gmock/gmock.h>

#include "backends/cpu/instruction_set.h"

namespace tandem {
namespace {

TEST(Neon, IsAmongTheInstructionSetsCompared) {
  EXPECT_THAT(supported_isas(), testing::ElementsAre(Isa::kScalar, Isa::kNeon));
}

}  // namespace
}  // namespace tandem
