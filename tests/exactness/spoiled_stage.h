#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "assembly/blueprint.h"
#include "backends/cpu/host_cache.h"
#include "model/stage.h"

namespace tandem {

// A stage with NaN in every slot of the cache that no row has kept, and in every
// recurrent state that is about to be set.
class SpoiledStage final : public Trunk {
 public:
  SpoiledStage(Backend& backend, const Blueprint& blueprint, const ModelOptions& options,
               LayerRange range, const StageGroups& groups = {}, const ExpertHost& experts = {},
               bool is_on_cpu = true)
      : backend_(backend),
        is_on_cpu_(is_on_cpu),
        stage_(backend, blueprint.checkpoint, blueprint.spec, options, range, groups, experts),
        cache_groups_(options.cache),
        member_(groups.context.member) {}

  void start(const Step& step, const Tensor& hidden, const Tensor& entering) override {
    for (const KvStore::Layer& layer : stage_.context().kv_store().layers()) {
      const CacheGroup& group = cache_groups_[layer.group];
      const auto spoil_page = [&](PageId page, int slot) {
        // A sharded layer's cache keeps nothing from one step to the next.
        spoil({layer.cache}, page, layer.shard ? 0 : slot);
        if (layer.shard && group.shard_of(page) == member_)
          spoil({*layer.shard}, group.within_shard(page), slot);
      };
      for (const Step::Row& row : step.rows) {
        const int slot = row.position % kPageTokens;
        if (slot != 0 && &row != step.rows.data() && (&row - 1)->sequence == row.sequence) continue;
        spoil_page(step.sequences[row.sequence].pages[layer.group][row.position / kPageTokens],
                   slot);
      }
      for (const Step::Fork& fork : step.forks) {
        if (fork.group == layer.group) spoil_page(fork.copy.to, 0);
      }
    }
    const std::span<const RecurrentStates> states = stage_.context().state_store().layers();
    for (const Step::Sequence& sequence : step.sequences) {
      if (states.empty() || sequence.resumed == sequence.state) continue;
      const std::size_t floats = states.front().stride;
      backend_.write({states.front()[sequence.state], 1, static_cast<int>(floats), floats},
                     nans(floats * sizeof(float)));
    }
    stage_.start(step, hidden, entering);
  }

  std::optional<Output> finish(const Step& step) override { return stage_.finish(step); }
  void list_caches(CacheBytes& caches) const override { stage_.list_caches(caches); }
  const StepContext& context() const { return stage_.context(); }

 private:
  // These bytes are NaN in every type of cache. In int8, that is so of the scales.
  std::span<const std::byte> nans(std::size_t bytes) {
    nans_.resize(std::max(bytes, nans_.size()), std::byte{0xff});
    return std::span(nans_).first(bytes);
  }

  // From `slot` on. On the CPU, the padding of floats is spoiled too.
  void spoil(const HostCache& cache, PageId page, int slot) {
    if (!is_on_cpu_ || cache.is_int8()) {
      std::vector<RowPlace> places;
      for (; slot < kPageTokens; ++slot) places.push_back({slot, &page});
      return backend_.import_tokens(places, cache, nans(places.size() * cache.token_bytes()));
    }
    const auto spoil_end_of = [&](std::byte* run, std::size_t bytes) {
      std::memset(run + bytes / kPageTokens * slot, 0xff,
                  bytes / kPageTokens * (kPageTokens - slot));
    };
    const std::size_t dimension = cache.dimension_bytes();
    const std::size_t key_bytes = cache.key_bytes();
    for (int index = 0; index < cache.shape.cache_heads; ++index) {
      std::byte* head = cache.head(page, index);
      for (std::size_t at = 0; at < key_bytes; at += dimension) spoil_end_of(head + at, dimension);
      spoil_end_of(head + key_bytes, cache.value_bytes());
    }
  }

  Backend& backend_;
  bool is_on_cpu_;
  Stage stage_;
  std::vector<CacheGroup> cache_groups_;
  int member_;
  std::vector<std::byte> nans_;
};

}  // namespace tandem
