#pragma once

#include <filesystem>
#include <memory>

#include "engine/plan.h"
#include "engine/step_runner.h"
#include "model/transformer.h"

namespace tandem {

inline std::filesystem::path fixture(const std::string& path) {
  return std::filesystem::path(TANDEM_FIXTURES) / path;
}

// A model with its learned drafter alone, a step at a time.
class Speculation {
 public:
  Speculation(const std::filesystem::path& folder, const EngineOptions& options)
      : spec_(read_model_spec(folder)),
        plan_(make_plan(spec_, options, std::int64_t{4} << 30)),
        model_(cpu_, folder, spec_, plan_.model),
        runner_(cpu_, model_, plan_.scheduler, {},
                load_speculator({cpu_, folder, spec_, plan_.model}, false, plan_.drafter)) {}

  std::shared_ptr<Job> add(std::vector<TokenId> prompt, int max_tokens) {
    auto job = std::make_shared<Job>(
        Request{
            .prompt = std::move(prompt), .max_tokens = max_tokens, .sampling = {.temperature = 0}},
        [this](const Event& event) { total += event.draft; }, plan_.limits);
    runner_.add(job);
    return job;
  }
  void step() { runner_.step(); }

  DraftCount total;

 private:
  Cpu cpu_{supported_isas().back(), 2};
  ModelSpec spec_;
  Plan plan_;
  Transformer model_;
  StepRunner runner_;
};

}  // namespace tandem
