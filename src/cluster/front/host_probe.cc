#include "cluster/front/host_probe.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/log.h"
#include "cluster/front/child_process.h"
#include "cluster/front/probe_output.h"
#include "cluster/front/tick.h"

namespace tandem {
namespace {

struct Probe {
  Probe(const ClusterOptions& options, const std::string& host)
      : output(host, rank_program()),
        process(probe_command(options, host), [this](const auto& line) { output.take(line); }) {}

  // ssh would try a password three times, with pauses.
  bool settled() const { return process.ended() || output.knows_cause(); }

  ProbeOutput output;
  ChildProcess process;
};

}  // namespace

std::vector<HostFault> probe_hosts(const ClusterOptions& options, const std::stop_token& stop) {
  constexpr double kLeastWait = 5;
  std::map<std::string, Probe> probes;
  for (const std::string& host : options.hosts) probes.try_emplace(host, options, host);
  const auto all_settled = [&] {
    return std::ranges::all_of(probes, [](const auto& probe) { return probe.second.settled(); });
  };
  const double limit = std::max(kLeastWait, options.silence_limit);
  for (double waited = 0; waited < limit && !all_settled() && !stop.stop_requested();
       waited += kTick)
    tick();
  std::vector<HostFault> faults;
  for (auto& [host, probe] : probes) {
    const auto fault = probe.process.ended() ? probe.output.fault_at_end(probe.process.succeeded())
                                             : probe.output.fault_after(limit);
    if (fault) faults.push_back({host, *fault});
    probe.process.stop();
  }
  return faults;
}

void check_hosts(const ClusterOptions& options, const Placement& placement) {
  std::vector<std::string> messages;
  for (const auto& [host, message] : probe_hosts(options, {})) {
    if (std::ranges::count(placement.hosts, host) > 0) {
      messages.push_back(message);
    } else {
      log_warning("a spare is not ready: {}", message);
    }
  }
  if (!messages.empty()) fail("{}", fmt::join(messages, ". "));
}

}  // namespace tandem
