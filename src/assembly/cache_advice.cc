#include "assembly/cache_advice.h"

#include <fmt/core.h>

#include "engine/cost_model.h"

namespace tandem {
namespace {

// Of the cache's bytes now.
double int8_cache_share(const ModelProfile& profile) {
  double now = 0;
  double in_int8 = 0;
  for (const CacheSpec& cache : profile.caches({0, profile.layers()})) {
    const auto bytes = [&](CacheType type) {
      return static_cast<double>(PagedCache::of(type, cache.heads).head_bytes()) *
             cache.heads.cache_heads;
    };
    now += bytes(profile.formats.cache);
    in_int8 += bytes(CacheType::kInt8);
  }
  return now > 0 ? in_int8 / now : 1;
}

}  // namespace

std::optional<std::string> advise_int8_cache(const Blueprint& blueprint, const Plan& plan,
                                             const KernelRates& rates) {
  constexpr double kLargestUsefulShare = 0.75;
  constexpr int kStride = 1000;
  const double share = int8_cache_share(blueprint.profile);
  // Whoever asks for f32 wants no rounding.
  if (blueprint.profile.formats.cache != CacheType::kF16 || share > kLargestUsefulShare)
    return std::nullopt;
  const std::string advice =
      fmt::format("--kv-cache-type int8 takes {:.0f}% of the memory", 100 * share);
  const int context = plan.limits.max_total_tokens;
  if (!blueprint.options.max_total_tokens && !blueprint.options.kv_cache_tokens &&
      context < blueprint.spec.usual_context)
    return advice + ", which now limits the context";
  const CostModel costs(ModelCost(blueprint.profile), rates);
  for (int position = kStride; position < context; position += kStride) {
    if (costs.seconds(costs.with({}, {position, 1})) > 1.5 * costs.least_seconds()) {
      return fmt::format("{}, and is faster. From {} tokens on, attention is a third of a step",
                         advice, position);
    }
  }
  return std::nullopt;
}

}  // namespace tandem
