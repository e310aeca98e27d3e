#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/engine.h"
#include "engine/grammar_queue.h"
#include "engine/step_runner.h"

namespace tandem {

// The Engine in this process: a thread that runs steps while there are requests, and sleeps
// otherwise. Requests that are open when it is destroyed, or when a step fails, end with an error.
//
// Nothing can be trusted after a failed step, so the engine then ends the process, for a supervisor
// to restart. It first waits for `grace`, in which the errors reach their clients.
class LocalEngine final : public Engine {
 public:
  static constexpr std::chrono::milliseconds kUsualGrace{1000};

  LocalEngine(StepRunner& runner, LazyTokenizer tokenizer, EngineLimits limits,
              std::chrono::milliseconds grace = kUsualGrace, DeviceStatus device = {});

  std::unique_ptr<Generation> generate(Request request, EventSink sink) override;
  const EngineLimits& limits() const override { return limits_; }
  bool healthy() const override { return alive_ && !runner_.stuck(); }
  DeviceStatus device() const override { return device_; }
  void observe(StepObserver observer) override;

 private:
  void admit(const std::shared_ptr<RequestState>& request);
  void run(const std::stop_token& stop);
  void take_arrivals(const std::stop_token& stop);
  void report(const StepReport& step);

  EngineLimits limits_;
  DeviceStatus device_;
  std::chrono::milliseconds grace_;
  StepRunner& runner_;
  Grammars grammars_;
  MaskWorkers mask_workers_;
  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::vector<std::shared_ptr<RequestState>> arrivals_;
  std::atomic<bool> alive_ = true;
  std::vector<std::shared_ptr<RequestState>> taken_;  // only for the engine's thread
  std::mutex observer_mutex_;
  StepObserver observer_;
  // Last, so that they stop first.
  std::jthread thread_;
  GrammarQueue grammar_queue_;
};

}  // namespace tandem
