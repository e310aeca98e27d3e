#include "cluster/launch/private_network.h"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"

namespace tandem {
namespace {

bool write_setting(const char* path, const std::string& text) {
  return static_cast<bool>(std::ofstream(path) << text << std::flush);
}

// An ordinary user needs a user namespace too, in which nothing else changes.
bool unshare_network() {
  if (::unshare(CLONE_NEWNET) == 0) return true;
  const std::string user = fmt::format("{0} {0} 1", ::geteuid());
  const std::string group = fmt::format("{0} {0} 1", ::getegid());
  return ::unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 &&
         write_setting("/proc/self/setgroups", "deny") &&
         write_setting("/proc/self/uid_map", user) && write_setting("/proc/self/gid_map", group);
}

bool raise_loopback() {
  const FileDescriptor socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{{"lo"}};
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  return ::ioctl(socket.get(), SIOCSIFFLAGS, &request) == 0;
}

// Some systems allow the namespace but not its loopback, and there is no way back. Returns errno.
int try_in_a_child() {
  const pid_t child = ::fork();
  if (child == 0) std::_Exit(unshare_network() && raise_loopback() ? 0 : errno);
  int status = 0;
  if (child < 0 || ::waitpid(child, &status, 0) < 0) return errno;
  return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

}  // namespace

void enter_private_network() {
  errno = try_in_a_child();
  if (errno != 0) {
    log_warning(
        "this system forbids a private network namespace ({}), so mpirun listens on every address. "
        "Close its port with a firewall",
        last_system_error());
  } else if (!unshare_network() || !raise_loopback()) {
    fail("cannot enter a private network namespace: {}", last_system_error());
  }
}

}  // namespace tandem
