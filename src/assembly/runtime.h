#pragma once

#include "assembly/assembly.h"
#include "assembly/deployment.h"
#include "engine/local_engine.h"

namespace tandem {

// What a user should know of a model that has just been loaded.
void log_plan(const Blueprint& blueprint, const Plan& plan);

// Something other than drafters that reads a model's hidden states after each step.
struct StateReader {
  HiddenStateRequest states;
  std::function<std::unique_ptr<Speculator>(Backend&)> open;
};

// A checkpoint, loaded on this machine and ready to generate.
class Runtime {
 public:
  Runtime(const Blueprint& blueprint, LazyTokenizer tokenizer, const StateReader& reader = {},
          std::shared_ptr<ThreadPool> threads = nullptr);

  Engine& engine() { return engine_; }
  const Blueprint& blueprint() const { return deployment_.blueprint(); }

 private:
  Deployment deployment_;
  Plan plan_;
  CostModel costs_;  // measured before the weights take their memory
  Deployment::Backends backends_;
  Assembly assembly_;
  LocalEngine engine_;
};

}  // namespace tandem
