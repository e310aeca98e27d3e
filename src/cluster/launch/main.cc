// tandem-launch private|open COMMAND...
//
// Runs mpirun until it ends, or until standard input does, which the front holds open for as long
// as it lives. Then it leaves no process and no file of the job behind. mpirun cannot be trusted
// with that: it may ignore SIGTERM while a host is out of reach.

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <optional>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "cluster/launch/private_network.h"
#include "cluster/launch/ssh_users.h"
#include "cluster/relay.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

// The job's TMPDIR.
class PrivateFolder {
 public:
  PrivateFolder() {
    constexpr std::size_t kLongestParent = 60;  // a socket's path has at most 107 bytes
    std::error_code missing;
    const fs::path usual = fs::temp_directory_path(missing);
    // mpirun splits the options for ssh at spaces.
    const bool fits = usual.is_absolute() && usual.native().size() <= kLongestParent &&
                      usual.native().find(' ') == std::string::npos;
    path_ = (fits ? usual : "/tmp") / "tandem-XXXXXX";
    if (::mkdtemp(path_.data()) == nullptr)
      fail("cannot create {}: {}", path_, last_system_error());
    ::setenv("TMPDIR", path_.c_str(), 1);
  }
  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;
  ~PrivateFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

FileDescriptor catch_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int each : {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGPIPE}) sigaddset(&signals, each);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  return FileDescriptor(::signalfd(-1, &signals, SFD_CLOEXEC));
}

pid_t start(char** command) {
  const pid_t child = ::fork();
  if (child < 0) fail("cannot start {}: {}", command[0], last_system_error());
  if (child > 0) return child;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  ::execvp(command[0], command);
  log_error("cannot run {}: {}. Install Open MPI", command[0], last_system_error());
  std::_Exit(EXIT_FAILURE);
}

std::optional<int> exit_status(pid_t child) {
  int status = 0;
  if (::waitpid(child, &status, WNOHANG) != child) return std::nullopt;
  return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

// Gives nothing if the child is to be stopped.
std::optional<int> wait_for(pid_t child, const FileDescriptor& signals) {
  std::array<pollfd, 2> watched{{{STDIN_FILENO, POLLIN}, {signals.get(), POLLIN}}};
  while (true) {
    if (::poll(watched.data(), watched.size(), -1) < 0) continue;
    signalfd_siginfo signal{};
    if (watched[0].revents != 0 || ::read(signals.get(), &signal, sizeof(signal)) < 0 ||
        signal.ssi_signo != SIGCHLD) {
      return std::nullopt;
    }
    if (const auto status = exit_status(child)) return status;
  }
}

// It gets a moment to end the ranks on other hosts. Those that it cannot reach end by themselves.
void ask_to_stop(pid_t child) {
  constexpr double kGraceSeconds = 2;
  ::kill(child, SIGTERM);
  for (const double start = steady_seconds();
       steady_seconds() < start + kGraceSeconds && !exit_status(child);) {
    ::usleep(10'000);
  }
}

bool is_own_child(const fs::path& process) {
  std::string stat;
  std::getline(std::ifstream(process / "stat"), stat);
  constexpr std::string_view kUpToParent = ") S ";
  const std::size_t name_end = stat.rfind(')');
  return name_end != stat.npos && name_end + kUpToParent.size() < stat.size() &&
         std::strtol(&stat[name_end + kUpToParent.size()], nullptr, 10) == ::getpid();
}

// The children of each that ends become this process's own.
void end_descendants() {
  do {
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator("/proc", ignored)) {
      const auto pid =
          static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
      if (pid > 0 && is_own_child(entry.path())) ::kill(pid, SIGKILL);
    }
  } while (::wait(nullptr) > 0);
}

int run(bool local, char** command) {
  ::closefrom(STDERR_FILENO + 1);
  // Ctrl-C is for the front alone, which lets open requests finish.
  ::setsid();
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  const FileDescriptor signals = catch_signals();
  const PrivateFolder folder;
  pass_users_to_ssh(folder.path());
  if (local) enter_private_network();
  const pid_t child = start(command);
  const std::optional<int> status = wait_for(child, signals);
  if (!status && !local) ask_to_stop(child);
  end_descendants();
  return status.value_or(EXIT_FAILURE);
}

}  // namespace
}  // namespace tandem

int main(int argc, char** argv) {
  if (argc < 3) {
    fmt::print(stderr, "This is a program that `tandem serve --pipeline N` starts.\n");
    return EXIT_FAILURE;
  }
  tandem::start_relayed_log(fmt::format("{}{}", tandem::kLogLine, tandem::kLauncher));
  try {
    return tandem::run(argv[1] == std::string_view("private"), argv + 2);
  } catch (const std::exception& error) {
    tandem::log_error("{}", error.what());
    return EXIT_FAILURE;
  }
}
