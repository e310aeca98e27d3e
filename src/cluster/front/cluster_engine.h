#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>

#include "cluster/front/cluster_job.h"
#include "cluster/front/open_requests.h"

namespace tandem {

// The Engine of several ranks. When their job fails it starts another, and requests only pause.
class ClusterEngine final : public Engine {
 public:
  // Returns once the first job has loaded, or throws why that failed.
  ClusterEngine(ClusterOptions options, Setup setup);
  ~ClusterEngine() override;

  std::unique_ptr<Generation> generate(Request request, EventSink sink) override;
  const EngineLimits& limits() const override { return limits_; }
  bool healthy() const override { return healthy_; }
  bool takes_requests() const override { return true; }
  ClusterStatus cluster() const override;
  void observe(StepObserver observer) override;

 private:
  void start(const Placement& placement, const std::stop_token& stop);
  void supervise(const std::stop_token& stop);
  void restart(const std::string& cause, const std::stop_token& stop);
  void report(StepReport step);

  ClusterOptions options_;
  Setup setup_;
  EngineLimits limits_;
  int most_stages_ = 0;
  std::shared_ptr<OpenRequests> requests_ = std::make_shared<OpenRequests>();
  std::atomic<bool> healthy_ = false;

  mutable std::mutex status_mutex_;
  ClusterStatus status_;
  std::mutex observer_mutex_;
  StepObserver observer_;
  std::uint64_t preemptions_ = 0;
  std::uint64_t earlier_preemptions_ = 0;  // in jobs that have ended

  std::optional<ClusterJob> job_;
  std::jthread supervisor_;
};

}  // namespace tandem
