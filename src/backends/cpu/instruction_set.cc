#include "backends/cpu/instruction_set.h"

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

#include "backends/cpu/isa/tables.h"
#include "base/error.h"

namespace tandem {
namespace {

// Null if this processor cannot run them.
const KernelTable* find_kernels(Isa isa) {
#ifdef __x86_64__
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("f16c");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
  if (isa == Isa::kAvx2 && avx2) return &kAvx2Kernels;
  if (isa == Isa::kAvx512 && avx512) return &kAvx512Kernels;
  if (isa == Isa::kAvx512Bf16 && avx512 && __builtin_cpu_supports("avx512bf16")) {
    static const KernelTable kWithBf16 = [] {
      KernelTable table = kAvx512Kernels;
      table.multiply[static_cast<int>(WeightFormat::kBf16)] = kAvx512Bf16Kernels.multiply;
      table.multiply_in_registers[static_cast<int>(ActivationFormat::kBf16)] =
          kAvx512Bf16Kernels.multiply_in_registers;
      return table;
    }();
    return &kWithBf16;
  }
#elif defined(__aarch64__)
  if (isa == Isa::kNeon && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) return &kNeonKernels;
#endif
  return isa == Isa::kScalar ? &kScalarKernels : nullptr;
}

}  // namespace

std::string_view isa_name(Isa isa) {
  constexpr std::string_view kNames[] = {"scalar", "avx2", "avx512", "avx512+bf16", "neon"};
  return kNames[static_cast<int>(isa)];
}

Isa parse_isa(std::string_view name) {
  if (name == "avx512" && find_kernels(Isa::kAvx512Bf16) != nullptr) return Isa::kAvx512Bf16;
  for (const Isa isa : {Isa::kScalar, Isa::kAvx2, Isa::kAvx512, Isa::kNeon}) {
    if (name == isa_name(isa)) return isa;
  }
  fail("{} is no instruction set", name);
}

std::vector<Isa> supported_isas() {
  std::vector isas = {Isa::kScalar, Isa::kAvx2, Isa::kAvx512, Isa::kAvx512Bf16, Isa::kNeon};
  std::erase_if(isas, [](Isa isa) { return find_kernels(isa) == nullptr; });
  return isas;
}

const KernelTable& kernels_for(Isa isa) {
  const KernelTable* kernels = find_kernels(isa);
  if (kernels == nullptr) {
    fail("this processor cannot run the {} kernels. Leave out --isa to use {}", isa_name(isa),
         isa_name(supported_isas().back()));
  }
  return *kernels;
}

}  // namespace tandem
