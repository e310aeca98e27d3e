// Measures what the memory and the vector units allow.

#include <algorithm>

#include "backends/cpu/cpu.h"
#include "base/arena.h"
#include "base/clock.h"
#include "ops/kernel_table.h"

namespace tandem {
namespace {

template <typename Body>
double best_tasks_per_second(Cpu& cpu, int tasks, const Body& body) {
  const double deadline = steady_seconds() + 0.25;
  double best = 0;
  while (best == 0 || steady_seconds() < deadline) {
    const double start = steady_seconds();
    cpu.pool().for_each(tasks, [&](int task, int /*thread*/) { body(task); });
    const double elapsed = steady_seconds() - start;
    best = std::max(best, tasks / elapsed);
  }
  return best;
}

}  // namespace

MachineLimits Cpu::measure_limits(WeightFormat format) {
  constexpr std::size_t kBlockBytes = 1 << 20;
  constexpr int kBlocks = 512;  // well beyond a last-level cache
  constexpr int kRounds = 20'000;
  Arena arena;
  std::byte* memory = arena.allocate<std::byte>(kBlocks * kBlockBytes).data();
  pool().for_each(kBlocks, [&](int block, int /*thread*/) {
    std::fill_n(memory + block * kBlockBytes, kBlockBytes, std::byte{1});
  });
  const double blocks = best_tasks_per_second(*this, kBlocks, [&](int block) {
    kernels().read_memory(memory + block * kBlockBytes, kBlockBytes);
  });
  const double probes = best_tasks_per_second(*this, 16 * threads(), [&](int /*task*/) {
    kernels().multiply_in_registers[static_cast<int>(activations_for(format))](kRounds);
  });
  return {blocks * kBlockBytes, probes * kRounds * kProbeProducts * 2};
}

}  // namespace tandem
