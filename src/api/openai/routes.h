#pragma once

#include <string>

#include "api/served_model.h"
#include "http/router.h"

namespace tandem::openai {

// Adds the routes under /v1. An empty `api_key` lets everyone in.
void add_routes(Router& router, const ServedModel& model, const std::string& api_key);

}  // namespace tandem::openai
