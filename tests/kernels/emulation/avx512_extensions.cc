#include "backends/cpu/simd/x86_instructions.h"

#define __AVX512F__ 1
#define __AVX512VNNI__ 1
#define __AVX512BF16__ 1
#include "backends/cpu/isa/amx.cc"
#include "backends/cpu/isa/avx512_bf16.cc"
#include "backends/cpu/isa/avx512_vnni.cc"
