#include "assembly/open_cpu.h"

#include "assembly/blueprint.h"
#include "assembly/weight_cache/weight_cache.h"
#include "base/resources.h"
#include "base/topology.h"

namespace tandem {

int thread_count(const EngineOptions& options) {
  return options.threads ? *options.threads : compute_threads(allowed_cores());
}

std::shared_ptr<ThreadPool> start_threads(const EngineOptions& options) {
  return std::make_shared<ThreadPool>(place_threads(thread_count(options)));
}

std::unique_ptr<Cpu> open_cpu(const EngineOptions& options, std::shared_ptr<ThreadPool> threads) {
  return std::make_unique<Cpu>(options.isa.value_or(supported_isas().back()),
                               threads ? std::move(threads) : start_threads(options));
}

std::shared_ptr<WeightCache> attach_weight_cache(Cpu& cpu, const Blueprint& blueprint) {
  const EngineOptions& options = blueprint.options;
  auto cache = WeightCache::open(options.weight_cache, blueprint.checkpoint, options.precision);
  cpu.use_cache(cache);
  return cache;
}

}  // namespace tandem
