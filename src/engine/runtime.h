#pragma once

#include <filesystem>

#include "engine/forecast.h"
#include "engine/local_engine.h"
#include "engine/plan.h"
#include "model/transformer.h"

namespace tandem {

// A checkpoint, loaded on this machine and ready to generate.
class Runtime {
 public:
  Runtime(const std::filesystem::path& folder, const EngineOptions& options);

  Engine& engine() { return engine_; }
  const ModelSpec& spec() const { return spec_; }
  const Plan& plan() const { return plan_; }
  Isa isa() const { return cpu_.isa(); }
  int threads() const { return cpu_.threads(); }

 private:
  ModelSpec spec_;
  Plan plan_;
  Cpu cpu_;
  CostModel costs_;  // measured before the weights take their memory
  Transformer model_;
  LocalEngine engine_;
};

}  // namespace tandem
