#pragma once

#include <memory>

#include "assembly/options.h"
#include "backends/cpu/cpu.h"

namespace tandem {

int thread_count(const EngineOptions& options);
// Throws if the processor lacks what was asked for.
std::unique_ptr<Cpu> open_cpu(const EngineOptions& options);

}  // namespace tandem
