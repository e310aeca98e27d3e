#pragma once

#include <memory>
#include <string>

#include "api/json_writer.h"
#include "api/prompt_call.h"
#include "api/responses/store.h"
#include "api/responses/tools.h"

namespace tandem::responses {

struct ResponseSetting {
  JsonWriter echo;  // an open object, with the members that repeat the request
  DeclaredTools tools;
  std::shared_ptr<ResponseStore> store;  // null if the response is not to be stored
  std::vector<Message> history;
};

// Runs the plan, and answers with a response or a stream of its events.
void respond(const PromptCall& call, GenerationPlan plan, ResponseSetting setting);

// Answers with a stream that fails at once.
void stream_failure(const PromptCall& call, ResponseSetting setting, std::string_view code,
                    std::string_view message);

}  // namespace tandem::responses
