#pragma once

#include <atomic>
#include <functional>
#include <stop_token>

#include "cluster/front/child_process.h"
#include "cluster/front/engine_client.h"
#include "cluster/front/job_output.h"

namespace tandem {

// One launch of the ranks. Destroying it ends them.
class ClusterJob {
 public:
  // Both run on a thread of the job's.
  struct Listener {
    std::function<void(Delivery)> on_delivery;
    std::function<void(const StepReport&)> on_step;
  };

  // Returns once the ranks have loaded. Throws an Error with the cause, or if it is told to stop.
  ClusterJob(const ClusterOptions& options, const Placement& placement, Setup setup,
             Listener listener = {}, const std::stop_token& stop = {});
  ~ClusterJob();

  // With the hosts' names as they were given.
  const Outline& outline() const { return outline_; }
  // Any thread may call it.
  void send(Order order) { client_->send(std::move(order)); }

  // Returns once the job has failed, or when it is told to stop.
  void watch(const std::stop_token& stop);
  // Names the rank and the cause, which may take a moment to become known.
  std::string diagnose();

 private:
  void connect(const std::string& secret, const std::stop_token& stop);
  void take(Notice notice);
  bool has_failed() const;
  // Returns false if the job fails first.
  bool wait_until(const std::function<bool()>& done, double silence_limit,
                  const std::stop_token& stop);

  Placement placement_;
  RankArguments arguments_;
  Listener listener_;
  Outline outline_;
  std::atomic<bool> loaded_ = false;
  std::atomic<bool> heard_ = false;
  std::atomic<bool> stuck_ = false;
  std::string silence_;  // the cause, if that was it
  JobOutput output_;
  std::optional<ChildProcess> process_;
  std::optional<EngineClient> client_;
};

}  // namespace tandem
