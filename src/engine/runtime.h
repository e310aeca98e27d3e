#pragma once

#include <filesystem>

#include "engine/forecast.h"
#include "engine/local_engine.h"
#include "engine/plan.h"
#include "model/transformer.h"

namespace tandem {

// What a user should know of a model that has just been loaded.
void log_plan(const ModelSpec& spec, const EngineOptions& options, const Plan& plan);

// A checkpoint, loaded on this machine and ready to generate.
class Runtime {
 public:
  Runtime(const std::filesystem::path& folder, const EngineOptions& options,
          LazyTokenizer tokenizer);

  Engine& engine() { return engine_; }

 private:
  ModelSpec spec_;
  Plan plan_;
  Cpu cpu_;
  CostModel costs_;  // measured before the weights take their memory
  Transformer model_;
  Grammars grammars_;
  LocalEngine engine_;
};

}  // namespace tandem
