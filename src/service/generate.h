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
  // Calls `callback` once if the caller leaves before the end; at once if it has.
  virtual void on_abandoned(std::function<void()> callback) = 0;
  virtual bool abandoned() const = 0;
};

// Starts the plan's requests, and cancels them if the caller leaves. If the server has no room for
// them or the engine refuses one, it throws before the listener hears anything.
void generate(GenerationPlan plan, std::shared_ptr<Caller> caller,
              std::shared_ptr<RequestRecord> record, std::unique_ptr<ReplyListener> listener);

}  // namespace tandem
