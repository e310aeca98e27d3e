#include "backends/cpu/instruction_set.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <string>

#include "base/error.h"

namespace tandem {
namespace {

TEST(InstructionSet, ANameGivesItsOwnKernelsOrAClearError) {
  for (const std::string name : {"scalar", "avx2", "avx512", "neon"}) {
    const Isa isa = parse_isa(name);
    EXPECT_THAT(std::string(isa_name(isa)), testing::StartsWith(name));
    const auto load = [&] { kernels_for(isa); };
    if (std::ranges::count(supported_isas(), isa) > 0) {
      EXPECT_NO_THROW(load());
    } else {
      EXPECT_THAT(load, testing::ThrowsMessage<Error>(
                            testing::HasSubstr("cannot run the " + name + " kernels")));
    }
  }
  EXPECT_THROW(parse_isa("sse"), Error);
}

}  // namespace
}  // namespace tandem
