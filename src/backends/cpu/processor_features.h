#pragma once

namespace tandem {

// What this processor has and the operating system allows.
struct ProcessorFeatures {
  bool avx2 = false;  // with FMA and F16C
  bool avx_vnni = false;
  bool avx512 = false;  // F, BW, DQ and VL
  bool avx512_vnni = false;
  bool avx512_bf16 = false;
  bool amx = false;  // for int8
  bool dot_product = false;
  bool i8mm = false;
};

// It also asks Linux to let this process use AMX.
ProcessorFeatures detect_features();

}  // namespace tandem
