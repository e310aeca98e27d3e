#include "backends/cpu/simd/x86_instructions.h"

#define __AVXVNNI__ 1
#include "backends/cpu/isa/avx_vnni.cc"
