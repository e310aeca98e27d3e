#pragma once

#include <termios.h>

#include <array>
#include <csignal>

namespace tandem {

// While it lives, what is typed or pasted waits whole for the next prompt. In its usual mode, a
// terminal would cut a line at 4,095 bytes, and not mark a paste. Signals that stop or end the
// process hand the terminal back.
class TerminalMode {
 public:
  TerminalMode();
  TerminalMode(const TerminalMode&) = delete;
  TerminalMode& operator=(const TerminalMode&) = delete;
  ~TerminalMode();

 private:
  static constexpr std::array kSignals = {SIGTSTP, SIGTERM, SIGQUIT, SIGHUP};

  termios earlier_{};
  std::array<struct sigaction, kSignals.size()> earlier_actions_{};
};

}  // namespace tandem
