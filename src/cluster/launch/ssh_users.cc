#include "cluster/launch/ssh_users.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "base/error.h"

namespace tandem {

void pass_users_to_ssh(const std::filesystem::path& folder) {
  const char* given = std::getenv(kLoginsVariable);
  if (given == nullptr || *given == 0) return;
  const std::string path = folder / "ssh_config";
  std::ofstream config(path);
  std::istringstream logins(given);
  for (std::string user, host; std::getline(logins, user, '@') && std::getline(logins, host, ',');)
    config << fmt::format("Host {}\n  User {}\n", host, user);
  // -F would hide these.
  config << "Match all\nInclude ~/.ssh/config /etc/ssh/ssh_config\n" << std::flush;
  if (!config) fail("cannot write {}: {}", path, last_system_error());

  for (const char* options : {"OMPI_MCA_plm_rsh_args", "PRTE_MCA_plm_ssh_args"}) {
    const char* own = std::getenv(options);
    ::setenv(options, fmt::format("-F {} {}", path, own != nullptr ? own : "").c_str(), 1);
  }
}

}  // namespace tandem
