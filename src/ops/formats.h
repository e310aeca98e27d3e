#pragma once

// The formats of a model's numbers. There are four kinds: a checkpoint holds a StoredType, each
// matrix is packed in a WeightFormat, its inputs take an ActivationFormat, and cached keys and
// values have a CacheType.

#include <string_view>

namespace tandem {

enum class WeightFormat { kF32, kBf16, kInt8, kInt4 };
enum class ActivationFormat { kF32, kBf16, kInt8 };
enum class CacheType { kF32, kF16 };

constexpr ActivationFormat activations_for(WeightFormat weights) {
  if (weights == WeightFormat::kF32) return ActivationFormat::kF32;
  return weights == WeightFormat::kBf16 ? ActivationFormat::kBf16 : ActivationFormat::kInt8;
}

// For the head, whose error goes straight into the logits, and for matrices too small to be worth
// another error: adapters, and those that expand a latent.
constexpr WeightFormat at_least_int8(WeightFormat weights) {
  return weights == WeightFormat::kInt4 ? WeightFormat::kInt8 : weights;
}

// The value of --precision.
enum class Precision { kF32, kBf16, kInt8, kInt4 };

std::string_view precision_name(Precision precision);
Precision parse_precision(std::string_view name);

// What is chosen for a whole model.
struct Formats {
  WeightFormat weights = WeightFormat::kInt8;  // unless a module asks for a finer one
  CacheType cache = CacheType::kF16;

  static Formats of(Precision precision);
};

}  // namespace tandem
