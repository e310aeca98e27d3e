#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "draft/drafters.h"
#include "engine/scheduler.h"

namespace tandem {

// What speculation takes of an engine, which is all that a plan knows of it.
struct SpeculationNeeds {
  int extra_rows = 0;
  int extra_states = 0;  // for as many rows of a recurrent model, if memory allows
  HiddenStateRequest hidden_states;
  int lookahead = 0;  // as in PagePoolOptions
  // In the first stage.
  std::string weights_name;
  std::int64_t weight_bytes = 0;
  std::int64_t page_bytes = 0;  // in the first cache group
};

// The speculation that the options give a model, before anything is loaded.
class Speculation {
 public:
  // It takes the drafter in `options`, or else the model's own, if any. Throws, with the mismatch,
  // for one that does not fit the model.
  Speculation(const DraftSubject& model, DraftOptions options);

  const std::optional<DrafterSpec>& learned() const { return learned_; }
  SpeculationNeeds needs() const;
  // Such as "auto, with ngram and mtp drafts".
  std::string describe() const;
  // Throws an Error that names the drafter.
  std::unique_ptr<Speculator> load(const DraftTarget& target,
                                   const SchedulerOptions& scheduler) const;

 private:
  DraftOptions options_;
  Formats formats_;
  std::optional<DrafterSpec> learned_;
};

}  // namespace tandem
