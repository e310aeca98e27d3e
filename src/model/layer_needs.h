#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "cache/kv_store.h"
#include "cache/state_store.h"
#include "ops/rope_table.h"

namespace tandem {

enum class CacheSlot : int {};
enum class StateSlot : int {};
enum class RopeSlot : int { kNone = -1 };

// What layers need of a StepContext. Their modules enter it as they load, and name it by its slot
// when they run.
struct LayerNeeds {
  // These two add one for each pass.
  CacheSlot add_cache(const CacheSpec& cache) {
    caches.insert(caches.end(), passes, cache);
    return CacheSlot{static_cast<int>(caches.size()) - passes};
  }
  StateSlot add_state(const StateSpec& state) {
    states.insert(states.end(), passes, state);
    return StateSlot{static_cast<int>(states.size()) - passes};
  }
  // For a layer that reads the last such cache before it.
  CacheSlot find_cache(const CacheSpec& cache) const {
    const auto found = std::ranges::find(caches.rbegin(), caches.rend(), cache);
    TANDEM_ASSERT(found != caches.rend());
    return CacheSlot{static_cast<int>(caches.rend() - found) - 1};
  }
  // Layers with the same RoPE share its angles.
  RopeSlot add_rope(const std::optional<RopeSpec>& rope) {
    if (!rope) return RopeSlot::kNone;
    if (std::ranges::count(ropes, *rope) == 0) ropes.push_back(*rope);
    return RopeSlot{static_cast<int>(std::ranges::find(ropes, *rope) - ropes.begin())};
  }

  int passes = 1;  // of the layer that is being loaded
  std::int64_t table_values = 0;
  std::vector<CacheSpec> caches;
  std::vector<StateSpec> states;
  std::vector<RopeSpec> ropes;
};

}  // namespace tandem
