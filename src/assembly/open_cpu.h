#pragma once

#include <memory>

#include "assembly/options.h"
#include "backends/cpu/cpu.h"

namespace tandem {

struct Blueprint;
class WeightCache;

int thread_count(const EngineOptions& options);
std::shared_ptr<ThreadPool> start_threads(const EngineOptions& options);
// Without `threads`, it starts its own. Throws if the processor lacks what was asked for.
std::unique_ptr<Cpu> open_cpu(const EngineOptions& options,
                              std::shared_ptr<ThreadPool> threads = nullptr);
// Lets `cpu` pack the model through the weight cache, and gives that. Null if there is none.
std::shared_ptr<WeightCache> attach_weight_cache(Cpu& cpu, const Blueprint& blueprint);

}  // namespace tandem
