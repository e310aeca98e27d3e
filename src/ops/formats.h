#pragma once

// The formats of a model's numbers. There are four kinds: a checkpoint holds a StoredType, each
// matrix is packed in a WeightFormat, its inputs take an ActivationFormat, and cached keys and
// values have a CacheType.

#include <optional>
#include <string_view>

namespace tandem {

enum class WeightFormat {
  // Floats can be rounded to these.
  kF32,
  kBf16,
  kInt8,
  kInt4,
  // These hold the levels and scales of quantized files. level_layout.h describes them.
  kQ8_0,
  kQ4_0,
  kQ5_0,
  kQ4_1,
  kQ5_1,
  kQ2K,
  kQ3K,
  kQ4K,
  kQ5K,
  kQ6K,
  kIq4Nl,
  kIq4Xs,
  kMxfp4,
  kNvfp4,
  kZeroPointF16,
  kZeroPointBf16,
  // No matrix has these two. They ask for each tensor's own format, or else int8; and for Q4_K, or
  // a finer one where a linear's role or size calls for it.
  kAsStored,
  kMixed,
};
constexpr int kRoundedFormats = static_cast<int>(WeightFormat::kInt4) + 1;
constexpr int kPackedFormats = static_cast<int>(WeightFormat::kAsStored);

enum class ActivationFormat { kF32, kBf16, kInt8 };
constexpr int kActivationFormats = 3;
enum class CacheType { kF32, kF16, kInt8 };
constexpr int kCacheTypes = 3;

constexpr ActivationFormat activations_for(WeightFormat weights) {
  if (weights == WeightFormat::kF32) return ActivationFormat::kF32;
  return weights == WeightFormat::kBf16 ? ActivationFormat::kBf16 : ActivationFormat::kInt8;
}

constexpr bool is_quantized(WeightFormat format) {
  return activations_for(format) == ActivationFormat::kInt8;
}

constexpr bool is_rounded(WeightFormat format) {
  return static_cast<int>(format) < kRoundedFormats;
}

// What floats become where `format` is asked for.
constexpr WeightFormat format_for_floats(WeightFormat format) {
  if (format == WeightFormat::kMixed) return WeightFormat::kQ4K;
  return format == WeightFormat::kAsStored ? WeightFormat::kInt8 : format;
}

// For matrices too small to be worth another error: adapters, and those that expand a latent.
constexpr WeightFormat at_least_int8(WeightFormat weights) {
  return is_quantized(weights) && weights != WeightFormat::kAsStored ? WeightFormat::kInt8
                                                                     : weights;
}

// The value of --precision.
enum class Precision { kF32, kBf16, kInt8, kInt4, kStored };

std::string_view format_name(WeightFormat format);
std::string_view precision_name(Precision precision);
Precision parse_precision(std::string_view name);
std::string_view cache_type_name(CacheType type);

// What is chosen for a whole model.
struct Formats {
  WeightFormat weights = WeightFormat::kInt8;  // unless a module asks for a finer one
  CacheType cache = CacheType::kF16;

  static Formats of(Precision precision, std::optional<CacheType> cache = std::nullopt);
};

}  // namespace tandem
