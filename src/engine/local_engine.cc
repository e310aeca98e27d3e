#include "engine/local_engine.h"

#include <cstdlib>

#include "base/background_thread.h"
#include "base/log.h"

namespace tandem {
namespace {

class LocalGeneration final : public Generation {
 public:
  explicit LocalGeneration(std::weak_ptr<RequestState> request) : request_(std::move(request)) {}
  ~LocalGeneration() override {
    if (const auto request = request_.lock()) request->cancel();
  }

 private:
  std::weak_ptr<RequestState> request_;
};

}  // namespace

LocalEngine::LocalEngine(StepRunner& runner, LazyTokenizer tokenizer, EngineLimits limits,
                         std::chrono::milliseconds grace, DeviceStatus device)
    : limits_(std::move(limits)),
      device_(std::move(device)),
      grace_(grace),
      runner_(runner),
      grammars_(std::move(tokenizer), limits_.vocab_size),
      thread_([this](const std::stop_token& stop) { run(stop); }),
      grammar_queue_(grammars_, mask_workers_,
                     [this](const std::shared_ptr<RequestState>& request) { admit(request); }) {}

std::unique_ptr<Generation> LocalEngine::generate(Request request, EventSink sink) {
  const auto state =
      std::make_shared<RequestState>(std::move(request), std::move(sink), limits_, runner_.now());
  state->rules().active() ? grammar_queue_.add(state) : admit(state);
  return std::make_unique<LocalGeneration>(state);
}

void LocalEngine::admit(const std::shared_ptr<RequestState>& request) {
  std::unique_lock lock(mutex_);
  if (alive_) {
    arrivals_.push_back(request);
    arrived_.notify_one();
  } else {
    lock.unlock();
    request->abort("the engine has stopped");
  }
}

void LocalEngine::observe(StepObserver observer) {
  const std::scoped_lock lock(observer_mutex_);
  observer_ = std::move(observer);
}

void LocalEngine::run(const std::stop_token& stop) {
  runner_.adopt_caller();
  become_background_thread("tandem-engine");
  std::string cause = "the server is shutting down";
  try {
    while (!stop.stop_requested()) {
      take_arrivals(stop);
      if (const auto step = runner_.step()) report(*step);
    }
    runner_.flush();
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
  for (const auto& request : taken_) request->abort(cause);
  for (const auto& request : arrivals_) request->abort(cause);

  std::unique_lock lock(mutex_);
  arrived_.wait_for(lock, stop, grace_, [] { return false; });
  if (!stop.stop_requested()) std::_Exit(EXIT_FAILURE);
}

void LocalEngine::take_arrivals(const std::stop_token& stop) {
  {
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, stop, [&] { return !arrivals_.empty() || !runner_.idle(); });
    taken_.swap(arrivals_);
  }
  for (const auto& request : taken_) runner_.add(request);
  taken_.clear();
}

void LocalEngine::report(const StepReport& step) {
  const std::scoped_lock lock(observer_mutex_);
  if (observer_) observer_(step);
}

}  // namespace tandem
