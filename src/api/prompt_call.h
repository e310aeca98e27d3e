#pragma once

#include <memory>

#include "http/exchange.h"
#include "service/generate.h"

namespace tandem {

// A request with a prompt, once it has been let in.
struct PromptCall {
  const ServedModel& model;
  std::shared_ptr<Exchange> exchange;
  std::shared_ptr<RequestRecord> record;

  // Runs the plan for as long as the client stays. It may throw, before the listener hears
  // anything.
  void generate(GenerationPlan plan, std::unique_ptr<ReplyListener> listener) const;
};

}  // namespace tandem
