#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "assembly/options.h"

namespace tandem {

// Throws unless it is a name or an address, perhaps with a user: nothing that a launch agent could
// take for an option, nor a shell for syntax.
void check_host(const std::string& host);
// In Open MPI's format. A host with slots=N comes N times.
std::vector<std::string> read_host_file(const std::filesystem::path& path);

// Which host each rank runs on.
struct Placement {
  Layout layout;
  std::vector<std::string> hosts;  // by rank; none if all ranks are local

  // With fewer hosts than ranks, neighbours share one. Hosts beyond the ranks are spares.
  static Placement of(const Layout& layout, const std::vector<std::string>& hosts);
  // Spares take the place of hosts that are gone, and after that there are fewer ranks.
  static Placement without(const Layout& layout, const std::vector<std::string>& hosts,
                           const std::vector<std::string>& gone, int most_stages);

  // A list of devices that was given for the ranks of `first`, for these ranks. Each host keeps its
  // entries, and a rank without one takes `auto`.
  std::vector<DeviceName> devices_from(const Placement& first,
                                       const std::vector<DeviceName>& names) const;

  // Adds its host to each rank that the text names.
  std::string with_hosts(const std::string& text) const;
};

}  // namespace tandem
