#pragma once

#include <filesystem>
#include <memory>

#include "draft/tree_speculator.h"
#include "support/loaded_engine.h"

namespace tandem {

inline std::filesystem::path fixture(const std::string& path) {
  return std::filesystem::path(TANDEM_FIXTURES) / path;
}

// A model with its learned drafter alone, a step at a time.
class Drafting {
 public:
  Drafting(const std::filesystem::path& folder, const EngineOptions& options)
      : engine_(folder, without_ngram(options)) {}

  std::shared_ptr<RequestState> add(std::vector<TokenId> prompt, int max_tokens) {
    return add(
        {.prompt = std::move(prompt), .max_tokens = max_tokens, .sampling = {.temperature = 0}});
  }
  std::shared_ptr<RequestState> add(const Request& asked) {
    auto request = std::make_shared<RequestState>(
        asked, [this](const Event& event) { total += event.draft; }, engine_.plan.limits);
    engine_.assembly.runner().add(request);
    return request;
  }
  std::shared_ptr<RequestState> finish(const Request& asked) {
    auto request = add(asked);
    while (!request->ended()) step();
    return request;
  }
  void step() { engine_.assembly.runner().step(); }
  const DraftTree& tree_of(const Sequence& sequence) {
    return dynamic_cast<TreeSpeculator&>(engine_.assembly.speculator()).tree_of(sequence);
  }

  DraftCount total;

 private:
  static EngineOptions without_ngram(EngineOptions options) {
    options.draft.ngram = false;
    return options;
  }

  LoadedEngine engine_;
};

}  // namespace tandem
