#pragma once

#include <memory>

#include "api/json_reader.h"
#include "api/served_model.h"
#include "http/exchange.h"

namespace tandem::openai {

// POST /v1/completions. A bad request throws before anything is sent.
void start_completion(const JsonField& body, const ServedModel& model,
                      const std::shared_ptr<Exchange>& exchange);

}  // namespace tandem::openai
