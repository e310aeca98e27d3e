#pragma once

// What a precision means for the parts of a model that do not simply take it.

#include "kernels/layout.h"

namespace tandem {

constexpr CacheType cache_type(Precision precision) {
  return precision == Precision::kF32 ? CacheType::kF32 : CacheType::kF16;
}

// For the head, whose error goes straight into the logits, and for matrices too small to be worth
// another error: adapters, and those that expand a latent.
constexpr Precision at_least_int8(Precision precision) {
  return precision == Precision::kInt4 ? Precision::kInt8 : precision;
}

}  // namespace tandem
