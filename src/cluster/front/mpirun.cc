#include "cluster/front/mpirun.h"

#include <unistd.h>

#include <cstdlib>

#include "base/error.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

struct Setting {
  const char* name;
  const char* value;
};

// As variables, so that a user's own variables and --mca options win.
constexpr Setting kSettings[] = {
    {"hwloc_base_binding_policy", "none"},  // ranks share out the cores themselves
    {"rmaps_base_oversubscribe", "1"},
    {"mpi_yield_when_idle", "0"},
    {"btl_vader_single_copy_mechanism", "none"},  // containers forbid it
    {"btl_vader_max_send_size", "262144"},
    {"odls_base_sigkill_timeout", "0"},
    {"plm_rsh_no_tree_spawn", "1"},  // only the front needs keys for the hosts
    // A daemon that is cut off notices sooner, unless it has something to send.
    {"oob_tcp_keepalive_time", "20"},
    {"oob_tcp_keepalive_intvl", "5"}};
constexpr Setting kLocalSettings[] = {{"pml", "ob1"}, {"btl", "self,vader"}};

std::string helper_program(const char* name) {
  // The link of a program that has been replaced names no file, but its folder is still right.
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  if (::access((folder / name).c_str(), X_OK) == 0) return folder / name;
  fail("{} is missing from {}. Build or install all of Tandem", name, folder.string());
}

void add_settings(std::span<const Setting> settings, Command& command) {
  for (const auto& [name, value] : settings) {
    const std::string variable = fmt::format("OMPI_MCA_{}", name);
    if (std::getenv(variable.c_str()) == nullptr)
      command.environment.push_back(variable + "=" + value);
  }
}

Command mpirun(const ClusterOptions& options, bool local) {
  Command command{{helper_program("tandem-launch"), local ? "private" : "open", "mpirun"}};
  if (::geteuid() == 0) command.words.emplace_back("--allow-run-as-root");
  command.words.insert(command.words.end(), options.mpirun_arguments.begin(),
                       options.mpirun_arguments.end());
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with(kSecretVariable))
      command.environment.emplace_back(*variable);
  }
  add_settings(kSettings, command);
  if (local) add_settings(kLocalSettings, command);
  return command;
}

}  // namespace

Command job_command(const ClusterOptions& options, const Placement& placement,
                    const RankArguments& arguments, const std::string& secret) {
  Command command = mpirun(options, arguments.local);
  command.environment.push_back(fmt::format("{}={}", kSecretVariable, secret));
  const auto add = [&](const std::vector<std::string>& more) {
    command.words.insert(command.words.end(), more.begin(), more.end());
  };
  for (int rank = 0; rank < placement.layout.ranks(); ++rank) {
    if (rank > 0) add({":"});
    add({"-n", "1", "--host", arguments.local ? "localhost" : placement.hosts[rank]});
    if (rank == 0) add({"-x", kSecretVariable});
    add({helper_program("tandem-rank")});
    add(arguments.words());
  }
  return command;
}

Command probe_command(const ClusterOptions& options, const std::string& host) {
  Command command = mpirun(options, false);
  command.words.insert(
      command.words.end(),
      {"-n", "1", "--host", host, helper_program("tandem-rank"), std::string(kProbeArgument)});
  return command;
}

}  // namespace tandem
