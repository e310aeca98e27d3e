#include "assembly/footprint.h"

#include <algorithm>

#include "model/model.h"
#include "model/model_cost.h"

namespace tandem {
namespace {

constexpr std::int64_t kLeastWorkingBytes = 128 << 20;
constexpr std::int64_t kFrontBytes = 32 << 20;      // the tokenizer and connections
constexpr std::int64_t kSamplerBytesPerToken = 20;  // of the vocabulary, in each thread

std::int64_t working_bytes(const ModelProfile& profile, int rows, int threads) {
  const std::int64_t logits = profile.logit_row_bytes * Model::kLogitRows +
                              kSamplerBytesPerToken * profile.vocab_size * threads;
  // Hidden states are also copied for a drafter, or on their way between ranks.
  const std::int64_t row_bytes = profile.row_bytes + 2LL * 4 * profile.row_size;
  return std::max(kLeastWorkingBytes,
                  kFrontBytes + row_bytes * rows + profile.spare_bytes + logits);
}

// A ShardedCache's two copies of the queries, a partial for each row, and those that it exchanges.
std::int64_t sharding_bytes(const Blueprint& blueprint, const ModelProfile& profile, int rows) {
  std::int64_t queries = 0;
  std::int64_t partial = 0;
  for (const LayerCost& kind : profile.kinds) {
    for (const CacheSpec& cache : kind.caches) {
      queries = std::max<std::int64_t>(queries, 4LL * cache.heads.query_width());
      partial = std::max<std::int64_t>(partial, 4LL * cache.heads.partial_width());
    }
  }
  const int spans = divide_up(blueprint.spec.longest_context, kSpanTokens);
  return rows * (2 * queries + partial) +
         std::min(partial * rows * spans, blueprint.options.layout.most_partial_bytes);
}

}  // namespace

std::int64_t Footprint::cache_bytes(std::span<const CacheGroup> groups) const {
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < groups.size(); ++i) bytes += groups[i].pages * page_bytes[i];
  return bytes;
}

Footprint& Footprint::operator+=(const Footprint& other) {
  weight_bytes += other.weight_bytes;
  working_bytes += other.working_bytes;
  for (int group = 0; group < kMostCacheGroups; ++group)
    page_bytes[group] += other.page_bytes[group];
  state_bytes += other.state_bytes;
  return *this;
}

std::vector<CacheGroup> cache_groups_of(const Blueprint& blueprint) {
  const Layout& layout = blueprint.options.layout;
  std::vector<CacheGroup> groups = blueprint.profile.cache_groups();
  if (layout.group_size > 1 && layout.shards_cache && blueprint.profile.can_shard_cache())
    groups.front().shards = layout.group_size;
  return groups;
}

Footprint footprint_of(const Blueprint& blueprint, const ModelPart& part, int rows, int threads) {
  const ModelProfile& profile = blueprint.profile_of(part.share);
  const ModelCost cost(profile, part);
  Footprint needed{cost.weight_bytes(), working_bytes(profile, rows, threads),
                   KvStore::page_bytes(profile.caches(part.layers), profile.formats.cache,
                                       cache_groups_of(blueprint)),
                   cost.state_bytes()};
  if (cache_groups_of(blueprint).front().shards > 1)
    needed.working_bytes += sharding_bytes(blueprint, profile, rows);
  if (part.layers.first > 0 || part.share.member > 0) return needed;
  const SpeculationNeeds speculation = blueprint.speculation.needs();
  if (part.ends) needed.weight_bytes += speculation.weight_bytes;
  // The model keeps the states that are asked for, and a drafter a copy and its rounded form.
  if (part.ends)
    needed.working_bytes += 3LL * 4 * rows * speculation.hidden_states.width(profile.hidden_size);
  needed.page_bytes.front() += speculation.page_bytes;
  return needed;
}

std::int64_t least_memory(const ModelSpec& spec, Precision precision) {
  const ModelProfile profile(spec, Formats::of(precision));
  const ModelCost cost(profile);
  return cost.weight_bytes() + working_bytes(profile, SchedulerOptions().max_rows(), 1) +
         cost.state_bytes();
}

}  // namespace tandem
