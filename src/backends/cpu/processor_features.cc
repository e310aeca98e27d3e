#include "backends/cpu/processor_features.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace tandem {

#ifdef __x86_64__

namespace {

struct CpuidLeaf {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

// All zeros if the processor has no such leaf.
CpuidLeaf extended_features(unsigned subleaf) {
  CpuidLeaf leaf;
  __get_cpuid_count(7, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
  return leaf;
}

// For all threads, present and future. Linux refuses before 5.16, and if a thread's alternate
// signal stack has no room for the tiles.
bool request_tiles() {
  constexpr long kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr long kTileData = 18;               // XFEATURE_XTILEDATA
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

}  // namespace

ProcessorFeatures detect_features() {
  constexpr unsigned kAvxVnni = 1U << 4;
  constexpr unsigned kAmxTileAndInt8 = 1U << 24 | 1U << 25;
  return {
      .avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
              __builtin_cpu_supports("f16c"),
      .avx_vnni = (extended_features(1).eax & kAvxVnni) != 0,
      .avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"),
      .avx512_vnni = __builtin_cpu_supports("avx512vnni") != 0,
      .avx512_bf16 = __builtin_cpu_supports("avx512bf16") != 0,
      .amx = (extended_features(0).edx & kAmxTileAndInt8) == kAmxTileAndInt8 && request_tiles(),
  };
}

#elif defined(__aarch64__)

ProcessorFeatures detect_features() {
  return {.dot_product = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0,
          .i8mm = (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0};
}

#else

ProcessorFeatures detect_features() { return {}; }

#endif

}  // namespace tandem
