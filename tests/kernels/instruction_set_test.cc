#include "backends/cpu/instruction_set.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <string>

#include "base/error.h"
#include "ops/kernel_table.h"

namespace tandem {
namespace {

TEST(InstructionSet, ANameGivesItsOwnKernelsOrAClearError) {
  for (const std::string& name : isa_choices()) {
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

TEST(InstructionSet, EachKindOfProcessorGetsItsBest) {
  const auto best = [](const ProcessorFeatures& features) {
    return isa_name(isas_with(features).back());
  };
  EXPECT_EQ(best({}), "scalar");
  EXPECT_EQ(best({.avx2 = true}), "avx2");
  EXPECT_EQ(best({.avx2 = true, .avx_vnni = true}), "avx-vnni");
  ProcessorFeatures xeon{.avx2 = true, .avx512 = true};
  EXPECT_EQ(best(xeon), "avx512-plain");
  xeon.avx512_vnni = true;
  EXPECT_EQ(best(xeon), "avx512");
  xeon.avx_vnni = xeon.avx512_bf16 = true;
  EXPECT_EQ(best(xeon), "avx512+bf16");
  xeon.amx = true;
  EXPECT_EQ(best(xeon), "amx");
  // A hypervisor may hide any of them.
  EXPECT_EQ(best({.avx2 = true, .avx512_vnni = true, .avx512_bf16 = true, .amx = true}), "avx2");
  EXPECT_EQ(best({.dot_product = true}), "neon");
  EXPECT_EQ(best({.dot_product = true, .i8mm = true}), "i8mm");
}

TEST(InstructionSet, EveryProbeRuns) {
  for (const Isa isa : supported_isas()) {
    for (const auto probe : kernels_for(isa).multiply_in_registers) EXPECT_GE(probe(50), 0);
  }
}

}  // namespace
}  // namespace tandem
