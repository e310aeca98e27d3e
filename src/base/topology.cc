#include "base/topology.h"

#include <hwloc.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "base/core_kinds.h"
#include "base/numbers.h"

namespace tandem {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)>;

Bitmap make_bitmap() { return {hwloc_bitmap_alloc(), hwloc_bitmap_free}; }

struct NodeCores {
  hwloc_obj_t node;
  Bitmap cpus;
  int cores;
};

// The cores in the calling thread's affinity mask. It has none if the system does not tell.
class AllowedCores {
 public:
  AllowedCores() {
    hwloc_topology_t topology = nullptr;
    if (hwloc_topology_init(&topology) != 0) return;
    topology_.reset(topology);
    if (hwloc_topology_load(topology) != 0 ||
        hwloc_get_cpubind(topology, mask_.get(), HWLOC_CPUBIND_THREAD) != 0) {
      return;
    }
    const int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    for (hwloc_obj_t core = hwloc_get_obj_by_depth(topology, depth, 0); core != nullptr;
         core = core->next_cousin) {
      if (hwloc_bitmap_intersects(core->cpuset, mask_.get()) != 0) cores_.push_back(core);
    }
  }

  int size() const { return static_cast<int>(cores_.size()); }
  hwloc_topology_t topology() const { return topology_.get(); }

  std::vector<CoreKind> by_kind() const { return sort_into_kinds(topology(), cores_); }

  Bitmap cpus_of(const CoreKind& kind) const {
    Bitmap cpus = make_bitmap();
    for (hwloc_obj_t core : kind.cores) hwloc_bitmap_or(cpus.get(), cpus.get(), core->cpuset);
    hwloc_bitmap_and(cpus.get(), cpus.get(), mask_.get());
    return cpus;
  }

  std::string processor_name() const {
    hwloc_obj_t holder = cores_.empty() ? nullptr : cores_.front();
    for (; holder != nullptr; holder = holder->parent) {
      if (const char* name = hwloc_obj_get_info_by_name(holder, "CPUModel")) return name;
    }
    return "unknown";
  }

  // A core counts for the first node that is local to it. Further ones are other kinds of memory.
  std::vector<NodeCores> by_node() const {
    std::vector<NodeCores> nodes;
    for (hwloc_obj_t core : cores_) {
      hwloc_obj_t node = hwloc_get_obj_by_type(topology(), HWLOC_OBJ_NUMANODE, 0);
      while (node != nullptr && hwloc_bitmap_intersects(node->cpuset, core->cpuset) == 0) {
        node = node->next_cousin;
      }
      if (node == nullptr) return {};
      auto found = std::ranges::find(nodes, node, &NodeCores::node);
      if (found == nodes.end()) found = nodes.insert(found, {node, make_bitmap(), 0});
      hwloc_bitmap_or(found->cpus.get(), found->cpus.get(), core->cpuset);
      hwloc_bitmap_and(found->cpus.get(), found->cpus.get(), mask_.get());
      ++found->cores;
    }
    return nodes;
  }

  void keep(std::span<const hwloc_obj_t> kept) {
    for (hwloc_obj_t core : cores_) {
      if (std::ranges::count(kept, core) == 0)
        hwloc_bitmap_andnot(mask_.get(), mask_.get(), core->cpuset);
    }
    hwloc_set_cpubind(topology_.get(), mask_.get(), HWLOC_CPUBIND_THREAD);
  }

 private:
  std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> topology_{nullptr,
                                                                        hwloc_topology_destroy};
  Bitmap mask_ = make_bitmap();
  std::vector<hwloc_obj_t> cores_;
};

// Threads are bound to a node and not to a core, so that the system can still move one away from a
// busy core.
class NumaPlacement final : public ThreadPlacement {
 public:
  NumaPlacement(std::vector<NodeThreads> threads, std::vector<NodeCores> cores,
                AllowedCores machine)
      : ThreadPlacement(std::move(threads)),
        cores_(std::move(cores)),
        machine_(std::move(machine)) {}

  void bind_calling_thread(int index) const override {
    hwloc_set_cpubind(machine_.topology(), cores_[index].cpus.get(), HWLOC_CPUBIND_THREAD);
  }
  // Not strictly, so that a full node overflows to the others.
  void bind_memory(int index, std::span<std::byte> untouched) const override {
    hwloc_set_area_membind(machine_.topology(), untouched.data(), untouched.size(),
                           cores_[index].node->nodeset, HWLOC_MEMBIND_BIND,
                           HWLOC_MEMBIND_BYNODESET);
  }

 private:
  std::vector<NodeCores> cores_;
  AllowedCores machine_;
};

// Each thread is bound to all the cores of its kind, for the same reason.
class HybridPlacement final : public ThreadPlacement {
 public:
  HybridPlacement(int threads, std::vector<KindThreads> dealt, std::vector<CoreKind> cores,
                  AllowedCores machine)
      : ThreadPlacement({{0, 0, threads}}, std::move(dealt)),
        cores_(std::move(cores)),
        machine_(std::move(machine)) {}

  void bind_to_kind_of(int thread) const override {
    int index = 0;
    while (kinds()[index].end <= thread) ++index;
    hwloc_set_cpubind(machine_.topology(), machine_.cpus_of(cores_[index]).get(),
                      HWLOC_CPUBIND_THREAD);
  }

 private:
  std::vector<CoreKind> cores_;
  AllowedCores machine_;
};

std::shared_ptr<const ThreadPlacement> place_on_one_node(int threads, AllowedCores machine) {
  std::vector<CoreKind> kinds = machine.by_kind();
  if (kinds.size() < 2) return std::make_shared<ThreadPlacement>(threads);
  std::vector<KindThreads> dealt;
  // Threads beyond the cores go to the fastest kind, which is the one with SMT.
  int end = std::max(0, threads - machine.size());
  for (const CoreKind& kind : kinds) {
    const auto cores = static_cast<int>(kind.cores.size());
    end = std::min(threads, end + cores);
    dealt.push_back({kind.speed, cores, dealt.empty() ? 0 : dealt.back().end, end});
  }
  return std::make_shared<HybridPlacement>(threads, std::move(dealt), std::move(kinds),
                                           std::move(machine));
}

}  // namespace

ProcessorSummary summarize_processor() {
  const AllowedCores machine;
  return {machine.processor_name(), machine.size() > 0 ? machine.size() : allowed_cores(),
          std::max(1, static_cast<int>(machine.by_node().size()))};
}

int allowed_cores() {
  const AllowedCores machine;
  int cores = 0;
  for (const CoreKind& kind : machine.by_kind()) {
    if (!kind.low_power) cores += static_cast<int>(kind.cores.size());
  }
  return cores > 0 ? cores : static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

void take_share_of_cores(int index, int shares, int least_cores) {
  AllowedCores cores;
  const std::vector<hwloc_obj_t> share = share_of_cores(cores.by_kind(), index, shares);
  if (std::ssize(share) >= least_cores) cores.keep(share);
}

std::shared_ptr<const ThreadPlacement> place_threads(int threads) {
  AllowedCores machine;
  std::vector<NodeCores> nodes = machine.by_node();
  if (nodes.size() < 2) return place_on_one_node(threads, std::move(machine));
  std::vector<NodeThreads> dealt;
  std::vector<NodeCores> used;
  int cores = 0;
  for (NodeCores& node : nodes) {
    const int first = divide_up(threads * cores, machine.size());
    cores += node.cores;
    const int end = divide_up(threads * cores, machine.size());
    if (first == end) continue;
    dealt.push_back({static_cast<int>(node.node->os_index), first, end});
    used.push_back(std::move(node));
  }
  if (dealt.size() < 2) return std::make_shared<ThreadPlacement>(threads);
  return std::make_shared<NumaPlacement>(std::move(dealt), std::move(used), std::move(machine));
}

}  // namespace tandem
