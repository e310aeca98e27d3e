#pragma once

#include <memory>

#include "api/request_record.h"
#include "http/exchange.h"
#include "service/served_model.h"

namespace tandem {

// A request with a prompt, once it has been let in.
struct PromptCall {
  const ServedModel& model;
  std::shared_ptr<Exchange> exchange;
  std::shared_ptr<RequestRecord> record;
};

}  // namespace tandem
