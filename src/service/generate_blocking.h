#pragma once

#include <functional>
#include <vector>

#include "service/generation_plan.h"
#include "service/reply.h"
#include "service/request_summary.h"

namespace tandem {

struct BlockingCallbacks {
  std::function<void(const Reply& delta)> on_delta = [](const Reply& /*delta*/) {};
  std::function<void(const RequestSummary&)> on_finish = [](const RequestSummary& /*summary*/) {};
  // Asked at least ten times a second.
  std::function<bool()> should_stop = [] { return false; };
};

// Runs the plan on behalf of this thread, which the callbacks run on. Gives each choice's reply, as
// far as it has got. Throws an Error if the engine refuses or fails.
std::vector<Reply> generate_blocking(GenerationPlan plan, const BlockingCallbacks& callbacks = {});

}  // namespace tandem
