#pragma once

#include <string>
#include <vector>

namespace tandem {

// Where a job runs, and how it is watched.
struct ClusterOptions {
  std::vector<std::string> hosts;  // none for ranks on this machine
  std::vector<std::string> mpirun_arguments;
  double silence_limit = 10;  // in seconds
  int max_restarts = 3;       // in a row, before requests get an error
};

}  // namespace tandem
