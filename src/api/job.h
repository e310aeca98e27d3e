#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "api/prompt_call.h"
#include "api/text_stream.h"

namespace tandem {

// The sequences that one HTTP request asks for. Their places in `requests` are the choices'
// indices.
struct JobPlan {
  std::vector<Request> requests;
  TextOptions text;
  bool streamed = false;
};

struct ChoiceDelta {
  TextDelta output;
  std::vector<ScoredToken> prompt_scores;  // only in a choice's first delta
};

// Puts a job's progress into a wire format. Calls never overlap, nor come on the engine's thread.
class JobListener {
 public:
  virtual ~JobListener() = default;

  // The engine has accepted every request.
  virtual void on_start() = 0;
  virtual void on_delta(std::size_t choice, ChoiceDelta delta) = 0;
  // No more deltas are waiting: the time to send what has gathered.
  virtual void on_pause() = 0;
  // One of these comes last, unless the client leaves.
  virtual void on_finish(const RequestSummary& summary) = 0;
  virtual void on_failure(std::string_view message) = 0;
};

// Runs the plan's requests, and cancels them if the exchange is abandoned. If the engine refuses
// one, it throws before the listener hears anything.
void start_job(const PromptCall& call, JobPlan plan, std::unique_ptr<JobListener> listener);

}  // namespace tandem
