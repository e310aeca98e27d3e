#include "kernels/machine_limits.h"

#include <algorithm>
#include <chrono>

#include "base/arena.h"
#include "kernels/isa/table.h"

namespace tandem {
namespace {

template <typename Body>
double best_tasks_per_second(Cpu& cpu, int tasks, const Body& body) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(250);
  double best = 0;
  while (best == 0 || std::chrono::steady_clock::now() < deadline) {
    const auto start = std::chrono::steady_clock::now();
    cpu.pool().for_each(tasks, [&](int task, int /*thread*/) { body(task); });
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    best = std::max(best, tasks / elapsed.count());
  }
  return best;
}

}  // namespace

MachineLimits measure_limits(Cpu& cpu, Precision precision) {
  constexpr std::size_t kBlockBytes = 1 << 20;
  constexpr int kBlocks = 512;  // well beyond a last-level cache
  constexpr int kRounds = 20'000;
  const KernelTable& kernels = cpu.kernels();
  Arena arena;
  std::byte* memory = arena.allocate<std::byte>(kBlocks * kBlockBytes).data();
  cpu.pool().for_each(kBlocks, [&](int block, int /*thread*/) {
    std::fill_n(memory + block * kBlockBytes, kBlockBytes, std::byte{1});
  });
  const double blocks = best_tasks_per_second(cpu, kBlocks, [&](int block) {
    kernels.read_memory(memory + block * kBlockBytes, kBlockBytes);
  });
  const double probes = best_tasks_per_second(cpu, 16 * cpu.threads(), [&](int /*task*/) {
    kernels.multiply_in_registers[static_cast<int>(precision)](kRounds);
  });
  return {blocks * kBlockBytes, probes * kRounds * kProbeProducts * 2};
}

}  // namespace tandem
