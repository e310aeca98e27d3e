#pragma once

#include <span>
#include <vector>

struct hwloc_obj;
struct hwloc_topology;

namespace tandem {

// Cores of about one speed.
struct CoreKind {
  int speed = 100;                // in per cent of the fastest kind's; an estimate
  bool low_power = false;         // slow, and outside the fastest cores' level 3 cache
  std::vector<hwloc_obj*> cores;  // in the topology's order, so neighbours share caches
};

// Sorts `cores` into kinds: the fastest first, and those of low power last. It gives a single kind
// if they are alike, or if the system does not tell their speeds.
std::vector<CoreKind> sort_into_kinds(hwloc_topology* topology, std::span<hwloc_obj* const> cores);

// One of `shares` equally many cores, none of low power. They are neighbours if all are alike, and
// else are dealt in turn, so that no share is much slower than another.
std::vector<hwloc_obj*> share_of_cores(std::span<const CoreKind> kinds, int index, int shares);

}  // namespace tandem
