#include "cluster/front/cluster_engine.h"

#include <algorithm>
#include <condition_variable>

#include "base/background_thread.h"
#include "base/log.h"
#include "cluster/front/host_probe.h"

namespace tandem {
namespace {

class ClusterGeneration final : public Generation {
 public:
  ClusterGeneration(std::weak_ptr<OpenRequests> requests, std::uint64_t id)
      : requests_(std::move(requests)), id_(id) {}
  ~ClusterGeneration() override {
    if (const auto requests = requests_.lock()) requests->close(id_);
  }

 private:
  std::weak_ptr<OpenRequests> requests_;
  std::uint64_t id_;
};

void sleep_after(int failed_attempts, const std::stop_token& stop) {
  constexpr int kLongestSeconds = 30;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  const std::chrono::seconds time(std::min(failed_attempts, kLongestSeconds));
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
}

}  // namespace

ClusterEngine::ClusterEngine(ClusterOptions options, Setup setup)
    : options_(std::move(options)), setup_(std::move(setup)) {
  const Placement placement = Placement::of(setup_.engine.layout, options_.hosts);
  check_hosts(options_, placement);
  start(placement, {});
  setup_.engine.kept_limits = limits_ = job_->outline().limits;
  // Measuring again would move layers to hosts that lack their files.
  setup_.engine.layout = job_->outline().spread.layout;
  most_stages_ = job_->outline().most_stages;
  supervisor_ = std::jthread([this](const std::stop_token& stop) { supervise(stop); });
}

ClusterEngine::~ClusterEngine() {
  supervisor_ = {};
  requests_->detach();
  job_.reset();
  requests_->refuse("the server is shutting down");
}

void ClusterEngine::start(const Placement& placement, const std::stop_token& stop) {
  const ClusterJob::Listener listener{
      [this](Delivery delivery) { requests_->deliver(std::move(delivery)); },
      [this](const StepReport& step) { report(step); }};
  Setup setup = setup_;
  std::vector<DeviceName>& devices = setup.engine.device.names;
  devices = placement.devices_from(Placement::of(setup.engine.layout, options_.hosts), devices);
  const Outline& outline = job_.emplace(options_, placement, setup, listener, stop).outline();
  setup_.digests = outline.digests;
  std::vector<RankStatus> ranks;
  for (int rank = 0; const RankFacts& facts : outline.spread.ranks) {
    const LayerRange layers = outline.spread.part_of(rank).layers;
    log_info("rank {} runs layers {} to {} on {}, with {} thread(s){}", rank++, layers.first,
             layers.end - 1, facts.host, facts.threads,
             facts.is_on_gpu() ? fmt::format(" and {}, {}", facts.device, facts.gpu_name)
                               : " of the CPU");
    ranks.push_back({facts.host, layers.first, layers.end, facts.device});
  }
  {
    const std::scoped_lock lock(status_mutex_);
    status_.restarts += status_.ranks.empty() ? 0 : 1;
    status_.ranks = std::move(ranks);
  }
  requests_->attach([this](Order order) { job_->send(std::move(order)); });
  healthy_ = true;
}

void ClusterEngine::supervise(const std::stop_token& stop) {
  become_background_thread("tandem-watch");
  while (!stop.stop_requested()) {
    job_->watch(stop);
    if (stop.stop_requested()) return;
    healthy_ = false;
    const std::string cause = job_->diagnose();
    log_error("restarting the ranks: {}", cause);
    requests_->detach();
    job_.reset();
    report({.failed = true});
    requests_->count_failure(options_.max_restarts, "the ranks keep failing: " + cause);
    restart(cause, stop);
  }
}

// It never gives up for good, since a host may come back.
void ClusterEngine::restart(const std::string& cause, const std::stop_token& stop) {
  for (int attempt = 1; !stop.stop_requested(); ++attempt) {
    try {
      const std::vector<HostFault> faults = probe_hosts(options_, stop);
      if (stop.stop_requested()) return;
      std::vector<std::string> gone;
      for (const HostFault& fault : faults) {
        log_warning("leaving out a host: {}", fault.message);
        gone.push_back(fault.host);
      }
      start(Placement::without(setup_.engine.layout, options_.hosts, gone, most_stages_), stop);
      if (const int context = job_->outline().limits.longest_context();
          context < limits_.longest_context()) {
        log_warning("these hosts hold a context of only {} tokens", context);
      }
      return log_info("the ranks are back, and open requests go on");
    } catch (const std::exception& error) {
      if (stop.stop_requested()) return;
      log_error("attempt {} to restart has failed: {}", attempt, error.what());
      if (attempt >= options_.max_restarts) {
        requests_->refuse(
            fmt::format("{}, and the ranks cannot be restarted: {}", cause, error.what()));
      }
    }
    sleep_after(attempt, stop);
  }
}

std::unique_ptr<Generation> ClusterEngine::generate(Request request, EventSink sink) {
  check_request(request, limits_);
  return std::make_unique<ClusterGeneration>(requests_,
                                             requests_->open(std::move(request), std::move(sink)));
}

ClusterStatus ClusterEngine::cluster() const {
  const std::scoped_lock lock(status_mutex_);
  return status_;
}

void ClusterEngine::observe(StepObserver observer) {
  const std::scoped_lock lock(observer_mutex_);
  observer_ = std::move(observer);
}

void ClusterEngine::report(StepReport step) {
  const std::scoped_lock lock(observer_mutex_);
  if (step.failed) earlier_preemptions_ = preemptions_;
  preemptions_ = step.preemptions += earlier_preemptions_;
  if (observer_) observer_(step);
}

}  // namespace tandem
