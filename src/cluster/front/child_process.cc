#include "cluster/front/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "base/background_thread.h"
#include "base/error.h"

namespace tandem {
namespace {

struct Pipe {
  FileDescriptor out;
  FileDescriptor in;
};

Pipe open_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot open a pipe: {}", last_system_error());
  return {FileDescriptor(ends[0]), FileDescriptor(ends[1])};
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  return pointers;
}

pid_t spawn(Command command, const FileDescriptor& input, const FileDescriptor& output) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output.get(), STDERR_FILENO);
  pid_t child = 0;
  const int error =
      ::posix_spawn(&child, command.words.front().c_str(), &actions, nullptr,
                    pointers_to(command.words).data(), pointers_to(command.environment).data());
  ::posix_spawn_file_actions_destroy(&actions);
  errno = error;
  if (error != 0) fail("cannot start {}: {}", command.words.front(), last_system_error());
  return child;
}

void read_lines(const FileDescriptor& output,
                const std::function<void(const std::string&)>& on_line) {
  constexpr std::size_t kLongestLine = 1 << 16;
  std::string line;
  std::array<char, 4096> block{};
  while (const ssize_t count = ::read(output.get(), block.data(), block.size())) {
    if (count < 0 && errno != EINTR) break;
    for (ssize_t i = 0; i < count; ++i) {
      if (block[i] == 0) continue;  // Open MPI 5 prints one after each of its messages
      if (block[i] == '\n') {
        on_line(std::exchange(line, {}));
      } else if (block[i] != '\r' && line.size() < kLongestLine) {
        line += block[i];
      }
    }
  }
  if (!line.empty()) on_line(line);
}

}  // namespace

ChildProcess::ChildProcess(const Command& command,
                           std::function<void(const std::string&)> on_line) {
  Pipe lifeline = open_pipe();
  Pipe output = open_pipe();
  const pid_t child = spawn(command, lifeline.out, output.in);
  lifeline_.emplace(std::move(lifeline.in));
  reader_ = std::jthread([this, child, lines = std::move(output.out), take = std::move(on_line)] {
    become_background_thread("tandem-output");
    read_lines(lines, take);
    int status = 1;
    while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    status_ = status;
  });
}

ChildProcess::~ChildProcess() { stop(); }

}  // namespace tandem
