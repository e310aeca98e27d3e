#include "cli/terminal_mode.h"

#include <unistd.h>

#include <cerrno>
#include <string_view>

namespace tandem {
namespace {

// In bracketed paste mode, the terminal marks where a paste starts and ends.
void set_terminal(const termios& mode, bool brackets_pastes) {
  ::tcsetattr(STDIN_FILENO, TCSANOW, &mode);
  const std::string_view code = brackets_pastes ? "\x1b[?2004h" : "\x1b[?2004l";
  [[maybe_unused]] const ssize_t written = ::write(STDOUT_FILENO, code.data(), code.size());
}

void hand_terminal_back(int signal) {
  const int error = errno;
  termios own{};
  ::tcgetattr(STDIN_FILENO, &own);
  termios usual = own;
  usual.c_lflag |= ICANON | ECHO | ISIG;
  set_terminal(usual, false);
  const struct sigaction fallback{};
  struct sigaction handler{};
  ::sigaction(signal, &fallback, &handler);
  ::raise(signal);
  // The process was only stopped, and goes on.
  ::sigaction(signal, &handler, nullptr);
  set_terminal(own, true);
  errno = error;
}

}  // namespace

TerminalMode::TerminalMode() {
  struct sigaction action{};
  action.sa_handler = hand_terminal_back;
  action.sa_flags = SA_NODEFER | SA_RESTART;
  for (std::size_t i = 0; i < kSignals.size(); ++i)
    ::sigaction(kSignals[i], &action, &earlier_actions_[i]);
  ::tcgetattr(STDIN_FILENO, &earlier_);
  termios mode = earlier_;
  mode.c_lflag &= ~(ICANON | ECHO);
  mode.c_cc[VMIN] = 1;
  mode.c_cc[VTIME] = 0;
  set_terminal(mode, true);
}

TerminalMode::~TerminalMode() {
  set_terminal(earlier_, false);
  for (std::size_t i = 0; i < kSignals.size(); ++i)
    ::sigaction(kSignals[i], &earlier_actions_[i], nullptr);
}

}  // namespace tandem
