#pragma once

#include <functional>
#include <memory>

#include "http/exchange.h"
#include "service/generate.h"
#include "service/request_error.h"

namespace tandem {

// A request with a prompt, once it has been let in.
struct PromptCall {
  const ServedModel& model;
  std::shared_ptr<Exchange> exchange;
  std::shared_ptr<RequestRecord> record;
  HttpResponse (*error_response)(const RequestError& error);
  Sha256 cache_salt{};

  // Runs the plan for as long as the client stays. It may throw, before the listener hears
  // anything.
  void generate(GenerationPlan plan, std::unique_ptr<ReplyListener> listener) const;

  // Runs `task` on a worker, unless the client has left. An Error from it refuses the request.
  void prepare(std::function<void()> task) const;
  void refuse(const RequestError& error) const;
};

}  // namespace tandem
