#pragma once

// What a precision means for the parts of a model that do not simply take it.

#include "kernels/layout.h"

namespace tandem {

constexpr CacheType cache_type(Precision precision) {
  return precision == Precision::kF32 ? CacheType::kF32 : CacheType::kF16;
}

// The head's error goes straight into the logits, so it keeps eight bits.
constexpr Precision head_precision(Precision precision) {
  return precision == Precision::kInt4 ? Precision::kInt8 : precision;
}

}  // namespace tandem
