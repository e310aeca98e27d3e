#include <gmock/gmock.h>

#include "backends/cpu/instruction_set.h"

namespace tandem {
namespace {

TEST(Neon, IsAmongTheInstructionSetsCompared) {
  EXPECT_THAT(supported_isas(), testing::ElementsAre(Isa::kScalar, Isa::kNeon));
}

// Only the run on a processor with i8mm enables it.
TEST(I8mm, DISABLED_IsAmongTheInstructionSetsCompared) {
  EXPECT_THAT(supported_isas(), testing::ElementsAre(Isa::kScalar, Isa::kNeon, Isa::kI8mm));
}

}  // namespace
}  // namespace tandem
