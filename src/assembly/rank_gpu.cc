#include "assembly/rank_gpu.h"

#include "base/error.h"
#include "base/log.h"

namespace tandem {
namespace {

RankGpu measure_gpu(int index, bool demanded, Cpu& cpu, const Blueprint& blueprint) {
  std::unique_ptr<cuda::Gpu> gpu = open_checked_gpu(index, cpu, blueprint);
  GpuFacts facts{index, gpu->info().name, demanded, gpu->free_bytes()};
  facts.rates = gpu->measure_rates(blueprint.profile.shapes);
  return {std::move(gpu), std::move(facts)};
}

// Neighbours never try the same one.
std::optional<RankGpu> first_working_gpu(int neighbour, int neighbours, Cpu& cpu,
                                         const Blueprint& blueprint) {
  int count = neighbour + 1;
  for (int index = neighbour; index < count; index += neighbours) {
    try {
      count = cuda::count_gpus();
      if (index < count) return measure_gpu(index, false, cpu, blueprint);
    } catch (const std::runtime_error& error) {
      log_warning("leaving GPU {} aside, since {}", index, error.what());
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<RankGpu> find_rank_gpu(const DeviceName& wanted, int neighbour, int neighbours,
                                     Cpu& cpu, const Blueprint& blueprint) {
  if (wanted.kind == DeviceName::kAuto && cuda::has_driver())
    return first_working_gpu(neighbour, neighbours, cpu, blueprint);
  if (wanted.kind != DeviceName::kCuda) return std::nullopt;
  try {
    const int index = wanted.index ? *wanted.index : neighbour % cuda::count_gpus();
    return measure_gpu(index, true, cpu, blueprint);
  } catch (const std::runtime_error& error) {
    fail("--device cuda: {}, or give --device cpu", error.what());
  }
}

}  // namespace tandem
