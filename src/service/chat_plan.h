#pragma once

#include "service/conversation.h"
#include "service/generation_plan.h"

namespace tandem {

// Renders the prompt, and works out how the reply may start, which calls it may hold and under
// which grammars. Throws a FieldError that is meant for the client.
GenerationPlan plan_chat(const ServedModel& model, const Conversation& conversation,
                         GenerationOptions options);

}  // namespace tandem
