#pragma once

#include "assembly/assembly.h"
#include "backends/cpu/cpu.h"

namespace tandem {

// A model on two threads, to be run a step at a time. Its cost model predicts no time.
struct LoadedEngine {
  LoadedEngine(const std::filesystem::path& folder, const EngineOptions& options)
      : blueprint(Checkpoint(folder), options) {}

  Blueprint blueprint;
  Plan plan = make_plan(blueprint, std::int64_t{4} << 30);
  Cpu cpu{supported_isas().back(), 2};
  std::unique_ptr<Backend> backend = cpu.open();
  Assembly assembly{blueprint, plan, cpu, *backend, {}};
};

}  // namespace tandem
