#pragma once

#include "assembly/assembly.h"
#include "engine/local_engine.h"
#include "ops/device.h"

namespace tandem {

// What a user should know of a model that has just been loaded.
void log_plan(const Blueprint& blueprint, const Plan& plan);

// A checkpoint, loaded on this machine and ready to generate.
class Runtime {
 public:
  Runtime(const Blueprint& blueprint, LazyTokenizer tokenizer);

  Engine& engine() { return engine_; }

 private:
  Plan plan_;
  std::unique_ptr<Device> device_;
  CostModel costs_;  // measured before the weights take their memory
  std::unique_ptr<Backend> backend_;
  Assembly assembly_;
  LocalEngine engine_;
};

}  // namespace tandem
