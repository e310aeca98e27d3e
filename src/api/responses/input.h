#pragma once

#include <vector>

#include "api/responses/store.h"
#include "base/json_field.h"

namespace tandem::responses {

// The messages of `previous_response_id`, and then those of `input`.
std::vector<Message> read_history(const JsonField& body, ResponseStore& store, const Sha256& owner);

}  // namespace tandem::responses
