#pragma once

#include <functional>
#include <memory>

#include "service/generation_plan.h"
#include "service/reply_listener.h"
#include "service/request_record.h"

namespace tandem {

// Whoever waits for the replies: an HTTP connection, or a terminal. It lends the threads on which
// tokens become text. Any thread may call it.
class Caller {
 public:
  enum class Work { kLight, kHeavy };  // the first takes microseconds

  virtual ~Caller() = default;

  // Runs `task` soon, or never if the caller has gone.
  virtual void post(Work work, std::function<void()> task) = 0;
  // The same for work before the listener has heard anything: an Error from it refuses the request.
  virtual void prepare(std::function<void()> task) = 0;
  // Calls `callback` once if the caller leaves before the end; at once if it has.
  virtual void on_abandoned(std::function<void()> callback) = 0;
  virtual bool abandoned() const = 0;
  // Calls `callback` now and then while a stream has had nothing to send, if the caller minds that.
  virtual void on_silence(const std::function<void()>& /*callback*/) {}
};

// Compiles the plan's grammar, starts its requests, and cancels them if the caller leaves. If the
// grammar is refused, if the server has no room or if the engine refuses a request, the listener
// hears nothing: it throws, here or in a task for Caller::prepare().
void generate(GenerationPlan plan, std::shared_ptr<Caller> caller,
              std::shared_ptr<RequestRecord> record, std::unique_ptr<ReplyListener> listener);

}  // namespace tandem
