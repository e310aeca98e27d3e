#pragma once

// A job that lacks one host says little, and late. So each host is first tried by itself.

#include <stop_token>
#include <string>
#include <vector>

#include "cluster/front/options.h"
#include "cluster/front/placement.h"

namespace tandem {

struct HostFault {
  std::string host;
  std::string message;  // names the host, the cause and the remedy
};

// Those of the options' hosts on which no rank of this release can be started.
std::vector<HostFault> probe_hosts(const ClusterOptions& options, const std::stop_token& stop);
// Throws for such hosts if they have ranks, and warns of spares.
void check_hosts(const ClusterOptions& options, const Placement& placement);

}  // namespace tandem
