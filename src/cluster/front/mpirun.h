#pragma once

#include <string>
#include <vector>

#include "cluster/front/options.h"
#include "cluster/front/placement.h"
#include "cluster/rank_arguments.h"

namespace tandem {

// A program to start, without a shell.
struct Command {
  std::vector<std::string> words;
  std::vector<std::string> environment;  // each NAME=VALUE
};

// The path of tandem-rank, which is the same on every host.
std::string rank_program();

// The secret goes into the environment, where other users cannot see it.
Command job_command(const ClusterOptions& options, const Placement& placement,
                    const RankArguments& arguments, const std::string& secret);
// It prints the release of the host, if a rank can be started there.
Command probe_command(const ClusterOptions& options, const std::string& host);

}  // namespace tandem
