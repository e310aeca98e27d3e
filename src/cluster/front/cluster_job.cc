#include "cluster/front/cluster_job.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/log.h"
#include "cluster/front/tick.h"

namespace tandem {
namespace {

std::string make_secret() {
  std::random_device source("/dev/urandom");
  std::string secret;
  for (int i = 0; i < 8; ++i) secret += fmt::format("{:08x}", source());
  return secret;
}

// The name that a host was given by may mean something only to the launch agent.
std::vector<std::string> targets_of(const std::string& endpoint, const Placement& placement) {
  if (placement.hosts.empty()) return {endpoint};
  const std::string& host = placement.hosts.front();
  const std::string port = endpoint.substr(std::min(endpoint.rfind(':'), endpoint.size()));
  return {"dns:///" + host.substr(host.find('@') + 1) + port, "dns:///" + endpoint};
}

}  // namespace

ClusterJob::ClusterJob(const ClusterOptions& options, const Placement& placement, Setup setup,
                       Listener listener, const std::stop_token& stop)
    : placement_(placement),
      arguments_{options.silence_limit, placement.hosts.empty()},
      listener_(std::move(listener)),
      output_(placement) {
  const std::string secret = make_secret();
  process_.emplace(job_command(options, placement, arguments_, secret),
                   [this](const std::string& line) { output_.take(line); });
  connect(secret, stop);
  setup.engine.layout = placement.layout;
  send(std::move(setup));
  if (!wait_until([&] { return loaded_.load(); }, arguments_.silence_limit, stop))
    throw Error(diagnose());
  std::vector<std::string> own_names(placement.hosts.size());
  for (std::size_t rank = 0; rank < placement.hosts.size(); ++rank) {
    own_names[rank] = std::exchange(outline_.spread.ranks[rank].host, placement.hosts[rank]);
  }
  output_.learn_own_names(std::move(own_names));
  if (const std::string remarks = output_.remarks(); !remarks.empty())
    log_warning("mpirun: {}", remarks);
}

ClusterJob::~ClusterJob() { output_.mute(); }

void ClusterJob::connect(const std::string& secret, const std::stop_token& stop) {
  if (!wait_until([&] { return output_.endpoint().has_value(); }, arguments_.start_limit(), stop)) {
    if (!silence_.empty()) {
      silence_ = fmt::format(
          "the ranks have not met within {} s. Check that each host can reach the others on all "
          "TCP "
          "ports",
          arguments_.start_limit());
    }
    throw Error(diagnose());
  }
  client_.emplace(targets_of(*output_.endpoint(), placement_), secret,
                  [this](Notice notice) { take(std::move(notice)); });
  if (!wait_until([&] { return client_->connect(); }, arguments_.silence_limit, stop)) {
    if (!silence_.empty())
      silence_ = fmt::format("rank 0 cannot be reached at {}", *output_.endpoint());
    throw Error(diagnose());
  }
}

void ClusterJob::take(Notice notice) {
  heard_ = true;
  if (auto* delivery = std::get_if<Delivery>(&notice)) {
    listener_.on_delivery(std::move(*delivery));
  } else if (const auto* step = std::get_if<StepReport>(&notice)) {
    if (listener_.on_step) listener_.on_step(*step);
  } else if (const auto* pulse = std::get_if<Pulse>(&notice)) {
    if (pulse->stuck) stuck_ = true;
  } else if (!loaded_) {
    outline_ = std::get<Outline>(std::move(notice));
    loaded_ = true;
  }
}

bool ClusterJob::has_failed() const {
  return process_->ended() || output_.fault() || stuck_ || (client_ && client_->ended());
}

bool ClusterJob::wait_until(const std::function<bool()>& done, double silence_limit,
                            const std::stop_token& stop) {
  for (double silent = 0; !done(); tick()) {
    silent = heard_.exchange(false) ? 0 : silent + kTick;
    if (silent > silence_limit)
      silence_ = fmt::format("rank 0 has been silent for {} s", silence_limit);
    if (stop.stop_requested() || has_failed() || !silence_.empty()) return false;
  }
  return true;
}

void ClusterJob::watch(const std::stop_token& stop) {
  wait_until([] { return false; }, arguments_.silence_limit, stop);
}

std::string ClusterJob::diagnose() {
  // When a rank dies, the call ends before mpirun says why.
  constexpr double kLastWords = 3;
  const bool call_ended = client_ && client_->ended();
  for (double waited = 0;
       call_ended && waited < kLastWords && !process_->ended() && !output_.fault();
       waited += kTick) {
    tick();
  }
  output_.mute();
  if (const auto fault = output_.fault()) return *fault;
  if (stuck_) return "a step has taken far longer than it can";
  if (!silence_.empty()) return placement_.with_hosts(silence_);
  const std::string remarks = output_.remarks();
  return remarks.empty() ? placement_.with_hosts("the connection to rank 0 has ended")
                         : "mpirun: " + remarks;
}

}  // namespace tandem
