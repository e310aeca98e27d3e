#include "ops/formats.h"

#include <algorithm>

#include "base/error.h"

namespace tandem {
namespace {

struct NamedFormats {
  std::string_view name;
  Formats formats;
};

// Indexed by Precision.
constexpr NamedFormats kNamedFormats[] = {{"f32", {WeightFormat::kF32, CacheType::kF32}},
                                          {"bf16", {WeightFormat::kBf16, CacheType::kF16}},
                                          {"int8", {WeightFormat::kInt8, CacheType::kF16}},
                                          {"int4", {WeightFormat::kMixed, CacheType::kF16}},
                                          {"stored", {WeightFormat::kAsStored, CacheType::kF16}}};

}  // namespace

std::string_view format_name(WeightFormat format) {
  constexpr std::string_view kNames[] = {
      "f32",   "bf16",  "int8",        "int4",         "Q8_0",   "Q4_0", "Q5_0",   "Q4_1",
      "Q5_1",  "Q2_K",  "Q3_K",        "Q4_K",         "Q5_K",   "Q6_K", "IQ4_NL", "IQ4_XS",
      "MXFP4", "NVFP4", "int4_zp_f16", "int4_zp_bf16", "stored", "mixed"};
  static_assert(std::size(kNames) == kPackedFormats + 2);
  return kNames[static_cast<int>(format)];
}

std::string_view precision_name(Precision precision) {
  return kNamedFormats[static_cast<int>(precision)].name;
}

Precision parse_precision(std::string_view name) {
  const auto* found = std::ranges::find(kNamedFormats, name, &NamedFormats::name);
  if (found == std::end(kNamedFormats)) fail("{} is no precision", name);
  return static_cast<Precision>(found - kNamedFormats);
}

std::string_view cache_type_name(CacheType type) {
  constexpr std::string_view kNames[kCacheTypes] = {"f32", "f16", "int8"};
  return kNames[static_cast<int>(type)];
}

Formats Formats::of(Precision precision, std::optional<CacheType> cache) {
  const Formats usual = kNamedFormats[static_cast<int>(precision)].formats;
  return {usual.weights, cache.value_or(usual.cache)};
}

}  // namespace tandem
