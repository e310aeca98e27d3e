#include "service/generate_blocking.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "service/generate.h"

namespace tandem {
namespace {

// Keeps tasks for the thread that waits, which is the only one to call on_abandoned().
class WaitingCaller final : public Caller {
 public:
  void post(Work /*work*/, std::function<void()> task) override {
    const std::scoped_lock lock(mutex_);
    if (!left_) tasks_.push_back(std::move(task));
    posted_.notify_one();
  }
  void prepare(std::function<void()> task) override { post(Work::kHeavy, std::move(task)); }
  void on_abandoned(std::function<void()> callback) override { on_leave_ = std::move(callback); }
  bool abandoned() const override { return left_; }

  // Returns after a short silence too, so that the thread can look up.
  void run_tasks() {
    std::unique_lock lock(mutex_);
    posted_.wait_for(lock, std::chrono::milliseconds(100), [&] { return !tasks_.empty(); });
    const auto tasks = std::exchange(tasks_, {});
    lock.unlock();
    for (const auto& task : tasks) task();
  }

  // Cancels what still runs. Tasks and the callback own this object in turn, so they go too.
  void leave() {
    std::unique_lock lock(mutex_);
    left_ = true;
    const auto dropped = std::exchange(tasks_, {});
    lock.unlock();
    if (const auto callback = std::exchange(on_leave_, {})) callback();
  }

 private:
  std::mutex mutex_;
  std::condition_variable posted_;
  std::vector<std::function<void()>> tasks_;
  std::function<void()> on_leave_;
  std::atomic<bool> left_ = false;
};

struct GatheredReplies {
  std::vector<Reply> replies;
  bool finished = false;
};

class GatheringListener final : public ReplyListener {
 public:
  GatheringListener(const BlockingCallbacks& callbacks, GatheredReplies& gathered)
      : callbacks_(callbacks), gathered_(gathered) {}

  void on_delta(std::size_t choice, Reply delta) override {
    callbacks_.on_delta(delta);
    gathered_.replies[choice].append(std::move(delta));
  }
  void on_finish(const RequestSummary& summary) override {
    callbacks_.on_finish(summary);
    gathered_.finished = true;
  }
  void on_failure(std::string_view message) override { fail("{}", message); }

 private:
  const BlockingCallbacks& callbacks_;
  GatheredReplies& gathered_;
};

}  // namespace

std::vector<Reply> generate_blocking(GenerationPlan plan, const BlockingCallbacks& callbacks) {
  GatheredReplies gathered{std::vector<Reply>(plan.requests().size())};
  auto record =
      std::make_shared<RequestRecord>(std::make_shared<Traffic>(plan.model().limits()), true);
  const auto caller = std::make_shared<WaitingCaller>();
  try {
    generate(std::move(plan), caller, std::move(record),
             std::make_unique<GatheringListener>(callbacks, gathered));
    while (!gathered.finished && !callbacks.should_stop()) caller->run_tasks();
  } catch (...) {
    caller->leave();
    throw;
  }
  caller->leave();
  return std::move(gathered.replies);
}

}  // namespace tandem
