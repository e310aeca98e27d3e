#include "base/core_kinds.h"

#include <hwloc.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <string_view>

namespace tandem {
namespace {

// hwloc makes a kind of each top frequency, even where a few favoured cores merely boost higher.
constexpr double kLeastAlikeSpeed = 0.85;
// Intel's efficient cores have about half the vector throughput for each cycle.
constexpr double kAtomSpeed = 0.5;

struct CoreFacts {
  hwloc_obj_t core = nullptr;
  bool atom = false;
  double capacity = 0;
  double megahertz = 0;
  double speed = 0;
};

CoreFacts read_core_facts(hwloc_topology_t topology, hwloc_obj_t core) {
  CoreFacts facts{core};
  const int kind = hwloc_cpukinds_get_by_cpuset(topology, core->cpuset, 0);
  unsigned count = 0;
  hwloc_info_s* infos = nullptr;
  if (kind < 0 ||
      hwloc_cpukinds_get_info(topology, kind, nullptr, nullptr, &count, &infos, 0) != 0) {
    return facts;
  }
  for (const hwloc_info_s& info : std::span(infos, count)) {
    const std::string_view name = info.name;
    if (name == "CoreType") facts.atom = std::string_view(info.value) == "IntelAtom";
    if (name == "LinuxCapacity") facts.capacity = std::strtod(info.value, nullptr);
    if (name == "FrequencyMaxMHz") facts.megahertz = std::strtod(info.value, nullptr);
  }
  return facts;
}

// Linux's capacity describes Arm's cores. On x86 it is the same for all, or ignores vector widths.
void estimate_speeds(std::span<CoreFacts> cores) {
  const auto [least, most] = std::ranges::minmax(cores, {}, &CoreFacts::capacity);
  const bool by_capacity = least.capacity > 0 && least.capacity < most.capacity &&
                           std::ranges::none_of(cores, &CoreFacts::atom);
  const bool by_clock = std::ranges::min(cores, {}, &CoreFacts::megahertz).megahertz > 0;
  for (CoreFacts& each : cores) {
    const double clock = by_clock ? each.megahertz : 1;
    each.speed = by_capacity ? each.capacity : clock * (each.atom ? kAtomSpeed : 1);
  }
}

}  // namespace

std::vector<CoreKind> sort_into_kinds(hwloc_topology* topology, std::span<hwloc_obj* const> cores) {
  if (cores.empty()) return {};
  std::vector<CoreFacts> all;
  for (hwloc_obj_t core : cores) all.push_back(read_core_facts(topology, core));
  estimate_speeds(all);
  std::ranges::sort(all, std::greater(), &CoreFacts::speed);
  const auto has_level_3 = [&](const CoreFacts& each) {
    return hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_L3CACHE, each.core) != nullptr;
  };

  std::vector<CoreKind> kinds;
  for (const bool wanted : {false, true}) {
    for (const CoreFacts& each : all) {
      const double speed = 100 * each.speed / all.front().speed;
      const bool low_power =
          speed < 100 * kLeastAlikeSpeed && has_level_3(all.front()) && !has_level_3(each);
      if (low_power != wanted) continue;
      if (kinds.empty() || kinds.back().low_power != low_power ||
          speed < kinds.back().speed * kLeastAlikeSpeed) {
        kinds.push_back({std::max(1, static_cast<int>(std::lround(speed))), low_power});
      }
      kinds.back().cores.push_back(each.core);
    }
  }
  for (CoreKind& kind : kinds) std::ranges::sort(kind.cores, {}, &hwloc_obj::logical_index);
  return kinds;
}

std::vector<hwloc_obj*> share_of_cores(std::span<const CoreKind> kinds, int index, int shares) {
  std::vector<hwloc_obj*> cores;
  for (const CoreKind& kind : kinds) {
    if (!kind.low_power) cores.insert(cores.end(), kind.cores.begin(), kind.cores.end());
  }
  const bool alike = kinds.size() < 2 || kinds[1].low_power;
  const int each = static_cast<int>(cores.size()) / shares;
  std::vector<hwloc_obj*> share(each);
  for (int i = 0; i < each; ++i) share[i] = cores[alike ? index * each + i : i * shares + index];
  return share;
}

}  // namespace tandem
