#include "backends/cpu/simd/x86_instructions.h"

#define __AVX512F__ 1
#include "backends/cpu/isa/avx512_plain.cc"
