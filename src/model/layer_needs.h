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
  CacheSlot add_cache(const CacheSpec& cache) {
    caches.push_back(cache);
    return CacheSlot{static_cast<int>(caches.size()) - 1};
  }
  StateSlot add_state(const StateSpec& state) {
    states.push_back(state);
    return StateSlot{static_cast<int>(states.size()) - 1};
  }
  // Layers with the same RoPE share its angles.
  RopeSlot add_rope(const std::optional<RopeSpec>& rope) {
    if (!rope) return RopeSlot::kNone;
    if (std::ranges::count(ropes, *rope) == 0) ropes.push_back(*rope);
    return RopeSlot{static_cast<int>(std::ranges::find(ropes, *rope) - ropes.begin())};
  }

  std::vector<CacheSpec> caches;
  std::vector<StateSpec> states;
  std::vector<RopeSpec> ropes;
};

}  // namespace tandem
