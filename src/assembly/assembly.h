#pragma once

#include <functional>
#include <memory>

#include "assembly/plan.h"
#include "engine/step_runner.h"
#include "model/transformer.h"

namespace tandem {

// What differs between one process, the first of several ranks, and a test.
struct Wiring {
  std::unique_ptr<Trunk> trunk;  // without one, all layers are loaded here
  ContextGroup group;
  HandOut hand_out;
  std::function<Model&(Model&)> watch;  // stands between the engine and the model
  Clock clock = steady_seconds;
  std::unique_ptr<Speculator> speculator;  // in place of the blueprint's
  HeadGroup head;
};

// Loads a model and its drafters as planned, and puts them under a step runner. Every engine is
// built here.
class Assembly {
 public:
  Assembly(const Blueprint& blueprint, const Plan& plan, Host& host, Backend& backend,
           CostModel costs, Wiring wiring = {});

  StepRunner& runner() { return runner_; }
  Speculator& speculator() { return *speculator_; }

 private:
  Transformer model_;
  std::unique_ptr<Speculator> speculator_;
  StepRunner runner_;
};

}  // namespace tandem
