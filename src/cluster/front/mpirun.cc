#include "cluster/front/mpirun.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <cstdlib>

#include "base/variables.h"
#include "cluster/front/cluster_parts.h"
#include "cluster/launch/ssh_users.h"

namespace tandem {
namespace {

struct Setting {
  const char* name;
  const char* value;
};

// As variables, so that a user's own variables and --mca options win. Open MPI 4.1 and 5 each
// ignore the names that only the other has, and 5 takes vader for its sm.
constexpr Setting kSettings[] = {
    // Ranks share out the cores themselves.
    {"OMPI_MCA_hwloc_base_binding_policy", "none"},
    {"PRTE_MCA_hwloc_default_binding_policy", "none"},
    {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
    {"OMPI_MCA_mpi_yield_when_idle", "0"},
    // Containers forbid reading another process's memory.
    {"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
    {"OMPI_MCA_smsc", "^cma"},
    {"OMPI_MCA_btl_vader_max_send_size", "262144"},
    {"OMPI_MCA_odls_base_sigkill_timeout", "0"},
    // Under 5 a rank aborts when a peer's socket closes, and would be blamed for the peer's death.
    {"OMPI_MCA_opal_abort_delay", "5"},
    // Only the front needs keys for the hosts.
    {"OMPI_MCA_plm_rsh_no_tree_spawn", "1"},
    {"PRTE_MCA_plm_ssh_no_tree_spawn", "1"},
    // Hosts may differ in their domains alone.
    {"OMPI_MCA_orte_keep_fqdn_hostnames", "1"},
    {"PRTE_MCA_prte_keep_fqdn_hostnames", "1"},
    // A daemon that is cut off notices sooner, unless it has something to send.
    {"OMPI_MCA_oob_tcp_keepalive_time", "20"},
    {"OMPI_MCA_oob_tcp_keepalive_intvl", "5"},
    {"PRTE_MCA_oob_tcp_keepalive_time", "20"},
    {"PRTE_MCA_oob_tcp_keepalive_intvl", "5"},
    {"SSH_ASKPASS_REQUIRE", "never"}};  // nobody is there to answer
constexpr Setting kLocalSettings[] = {
    {"OMPI_MCA_pml", "ob1"},
    {"OMPI_MCA_btl", "self,vader"},
    // Open MPI 4.1 stops if it finds no ssh, though it would not run it. Any program will do.
    {"OMPI_MCA_plm_rsh_agent", "/bin/sh"}};

void add_settings(std::span<const Setting> settings, Command& command) {
  for (const auto& [name, value] : settings) {
    if (std::getenv(name) == nullptr)
      command.environment.push_back(fmt::format("{}={}", name, value));
  }
}

Command mpirun(const ClusterOptions& options, bool local) {
  Command command{{helper_program("tandem-launch"), local ? "private" : "open", "mpirun"}};
  if (::geteuid() == 0) command.words.emplace_back("--allow-run-as-root");
  command.words.insert(command.words.end(), options.mpirun_arguments.begin(),
                       options.mpirun_arguments.end());
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view entry = *variable;
    if (!entry.starts_with(kSecretVariable) && !entry.starts_with(kLoginsVariable))
      command.environment.emplace_back(*variable);
  }
  // A supervisor may set neither. Open MPI 4.1 needs the first to start, and 5 the second.
  const std::string home = home_folder();
  const Setting basics[] = {{"PATH", kUsualPath}, {"HOME", home.c_str()}};
  add_settings(basics, command);
  add_settings(kSettings, command);
  if (local) add_settings(kLocalSettings, command);
  return command;
}

// Rank i runs on the i-th host. Open MPI 5.0.7 does not keep that order for programs that are
// joined by `:`.
void add_ranks(const std::vector<std::string>& hosts, const std::vector<std::string>& arguments,
               Command& command) {
  std::vector<std::string> names;
  std::vector<std::string> logins;
  for (const std::string& host : hosts) {
    names.push_back(host.substr(host.find('@') + 1));
    if (names.back() != host) logins.push_back(host);
  }
  command.environment.push_back(fmt::format("{}={}", kLoginsVariable, fmt::join(logins, ",")));
  command.words.insert(command.words.end(),
                       {"--map-by", "seq", "-n", std::to_string(hosts.size()), "--host",
                        fmt::format("{}", fmt::join(names, ",")), rank_program()});
  command.words.insert(command.words.end(), arguments.begin(), arguments.end());
}

}  // namespace

std::string rank_program() { return helper_program("tandem-rank"); }

Command job_command(const ClusterOptions& options, const Placement& placement,
                    const RankArguments& arguments, const std::string& secret) {
  Command command = mpirun(options, arguments.local);
  command.environment.push_back(fmt::format("{}={}", kSecretVariable, secret));
  command.words.insert(command.words.end(), {"-x", kSecretVariable});
  const std::vector<std::string> here(placement.layout.ranks(), "localhost");
  add_ranks(arguments.local ? here : placement.hosts, arguments.words(), command);
  return command;
}

Command probe_command(const ClusterOptions& options, const std::string& host) {
  Command command = mpirun(options, false);
  add_ranks({host}, {std::string(kProbeArgument)}, command);
  return command;
}

}  // namespace tandem
