#pragma once

#include <string>

#include "api/prompt_call.h"

namespace tandem::ollama {

struct ReplyShape {
  std::string model;
  bool is_chat = true;  // it has a `message`, and else a `response`
};

// Runs the plan, and answers with one object, or with a line of JSON for each piece.
void respond(const PromptCall& call, GenerationPlan plan, ReplyShape shape);

// For a request without a prompt, which only loads the model.
void respond_loaded(const PromptCall& call, const ReplyShape& shape);

}  // namespace tandem::ollama
