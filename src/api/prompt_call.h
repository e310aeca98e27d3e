#pragma once

#include <functional>
#include <memory>

#include "http/exchange.h"
#include "service/generate.h"
#include "service/model_registry.h"
#include "service/request_error.h"

namespace tandem {

// A request for a model, once it has been let in.
struct ApiCall {
  std::shared_ptr<Exchange> exchange;
  std::shared_ptr<RequestRecord> record;
  HttpResponse (*error_response)(const RequestError& error);
  ModelLease lease;  // keep a copy of the call for as long as the model is used

  // Runs `task` on a worker, unless the client has left. An Error from it refuses the request.
  void prepare(std::function<void()> task) const;
  void refuse(const RequestError& error) const;
};

struct PromptCall : ApiCall {
  const ServedModel& model;
  Sha256 cache_salt{};
  int priority = 0;

  // Runs the plan for as long as the client stays. It may throw, before the listener hears
  // anything.
  void generate(GenerationPlan plan, std::unique_ptr<ReplyListener> listener) const;
  // Ends a request that generates nothing.
  void answer(std::string json, std::int64_t prompt_tokens) const;
};

struct EncoderCall : ApiCall {
  const ServedEncoder& model;
};

}  // namespace tandem
