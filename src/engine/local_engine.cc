#include "engine/local_engine.h"

#include "base/background_thread.h"
#include "base/log.h"

namespace tandem {
namespace {

class LocalGeneration final : public Generation {
 public:
  explicit LocalGeneration(std::weak_ptr<Job> job) : job_(std::move(job)) {}
  ~LocalGeneration() override {
    if (const auto job = job_.lock()) job->cancel();
  }

 private:
  std::weak_ptr<Job> job_;
};

}  // namespace

LocalEngine::LocalEngine(Cpu& cpu, Model& model, Grammars& grammars,
                         const SchedulerOptions& options, CostModel costs, EngineLimits limits,
                         Speculator speculator, Clock clock)
    : limits_(std::move(limits)),
      runner_(cpu, model, options, std::move(costs), std::move(speculator), std::move(clock)),
      thread_([this, &cpu](const std::stop_token& stop) {
        cpu.pool().adopt_caller();
        run(stop);
      }),
      grammar_queue_(grammars, [this](const std::shared_ptr<Job>& job) { admit(job); }) {}

std::unique_ptr<Generation> LocalEngine::generate(Request request, EventSink sink) {
  const auto job =
      std::make_shared<Job>(std::move(request), std::move(sink), limits_, runner_.now());
  job->rules().active() ? grammar_queue_.add(job) : admit(job);
  return std::make_unique<LocalGeneration>(job);
}

void LocalEngine::admit(const std::shared_ptr<Job>& job) {
  std::unique_lock lock(mutex_);
  if (alive_) {
    arrivals_.push_back(job);
    arrived_.notify_one();
  } else {
    lock.unlock();
    job->abort("the engine has stopped");
  }
}

void LocalEngine::observe(StepObserver observer) {
  const std::scoped_lock lock(observer_mutex_);
  observer_ = std::move(observer);
}

void LocalEngine::run(const std::stop_token& stop) {
  become_background_thread("tandem-engine");
  std::string cause = "the server is shutting down";
  try {
    while (!stop.stop_requested()) {
      take_arrivals(stop);
      if (const auto step = runner_.step()) report(*step);
    }
  } catch (const std::exception& error) {
    cause = fmt::format("the engine failed: {}", error.what());
    log_error("{}", cause);
    report({.failed = true});
  }
  {
    const std::scoped_lock lock(mutex_);
    alive_ = false;
  }
  runner_.abort_all(cause);
  for (const auto& job : taken_) job->abort(cause);
  for (const auto& job : arrivals_) job->abort(cause);
}

void LocalEngine::take_arrivals(const std::stop_token& stop) {
  {
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, stop, [&] { return !arrivals_.empty() || !runner_.idle(); });
    taken_.swap(arrivals_);
  }
  for (const auto& job : taken_) runner_.add(job);
  taken_.clear();
}

void LocalEngine::report(const StepReport& step) {
  const std::scoped_lock lock(observer_mutex_);
  if (observer_) observer_(step);
}

}  // namespace tandem
