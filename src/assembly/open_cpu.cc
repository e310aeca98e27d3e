#include "assembly/open_cpu.h"

#include "base/resources.h"
#include "base/topology.h"

namespace tandem {

int thread_count(const EngineOptions& options) {
  return options.threads ? *options.threads : compute_threads(allowed_cores());
}

std::unique_ptr<Cpu> open_cpu(const EngineOptions& options) {
  return std::make_unique<Cpu>(options.isa.value_or(supported_isas().back()),
                               place_threads(thread_count(options)));
}

}  // namespace tandem
