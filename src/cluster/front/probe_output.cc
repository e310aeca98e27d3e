#include "cluster/front/probe_output.h"

#include <fmt/format.h>

#include "cluster/rank_arguments.h"
#include "cluster/relay.h"

namespace tandem {
namespace {

// A line with both signs in it shows the cause.
struct Symptom {
  std::string_view sign;
  std::string_view further_sign;
  std::string_view message;
};

constexpr std::string_view kNoRoute =
    "{host} is out of reach ({line}). Check that it is up, and on a network with this machine";
constexpr std::string_view kNoLogin =
    "{host} does not let ssh in without a password. Run `ssh-copy-id {host}`, or give another user "
    "as USER@HOST";
constexpr std::string_view kNoDaemon =
    "{host} lacks this machine's Open MPI ({line}). Install the same version there";
constexpr std::string_view kNoProgram =
    "{host} lacks Tandem. Install it there, so that it has {program}";

constexpr Symptom kSymptoms[] = {
    {"ssh: ", "Could not resolve hostname",
     "{host} has no address ({line}). Check its spelling, or add it to /etc/hosts"},
    {"ssh: ", "Connection refused",
     "{host} refuses ssh ({line}). Start sshd there, or give its port in ~/.ssh/config"},
    {"ssh: connect to host", "", kNoRoute},
    {"Host key verification failed", "",
     "{host} has a host key that ssh does not know. Run `ssh {host}` once, and check the key"},
    {"Permission denied, please try again", "", kNoLogin},
    {": Permission denied (", "", kNoLogin},
    {"Too many authentication failures", "", kNoLogin},
    // The daemons of Open MPI 4.1 and 5, in a shell's words.
    {"orted: ", "not found", kNoDaemon},
    {"orted: ", "No such file", kNoDaemon},
    {"prted: ", "not found", kNoDaemon},
    {"prted: ", "No such file", kNoDaemon},
    {"unable to launch the specified application", "could not", kNoProgram},
    {"unable to launch the specified application", "as it lacked", kNoProgram},
    {"unable to find the specified executable", "", kNoProgram},
    {"error while loading shared libraries", "",
     "{host} lacks a library ({line}). Install Open MPI and Tandem's package there"}};

}  // namespace

void ProbeOutput::take(const std::string& line) {
  constexpr std::size_t kLongestQuote = 200;
  const std::scoped_lock lock(mutex_);
  if (cause_ || ready_) return;
  if (line.starts_with(kReleaseLine)) {
    const std::string theirs = line.substr(kReleaseLine.size(), kLongestQuote);
    ready_ = theirs == release();
    if (!ready_) cause_ = other_release(theirs);
    return;
  }
  for (const auto& [sign, further_sign, message] : kSymptoms) {
    if (line.find(sign) == line.npos || line.find(further_sign) == line.npos) continue;
    cause_ =
        fmt::format(fmt::runtime(message), fmt::arg("host", host_),
                    fmt::arg("line", line.substr(0, kLongestQuote)), fmt::arg("program", program_));
    return;
  }
  rest_.take(line);
}

bool ProbeOutput::knows_cause() const {
  const std::scoped_lock lock(mutex_);
  return cause_.has_value();
}

std::optional<std::string> ProbeOutput::fault_at_end(bool succeeded) const {
  const std::scoped_lock lock(mutex_);
  if (cause_ || ready_) return cause_;
  // Earlier releases answer a probe with silence.
  if (succeeded) return other_release("an earlier one");
  return fmt::format("no rank can be started on {}: {}", host_,
                     rest_.fault().value_or("mpirun: " + rest_.remarks()));
}

std::optional<std::string> ProbeOutput::fault_after(double seconds) const {
  const std::scoped_lock lock(mutex_);
  if (cause_ || ready_) return cause_;
  return fmt::format(
      "{0} does not answer within {1} s. Check that `ssh {0}` gets through, and that no firewall "
      "keeps it from calling this machine back. If logins are slow, raise --rank-timeout",
      host_, seconds);
}

std::string ProbeOutput::other_release(std::string_view theirs) const {
  return fmt::format(
      "the releases differ: {} has {}, but the front has {}. Install the same on "
      "every host",
      host_, theirs, release());
}

}  // namespace tandem
