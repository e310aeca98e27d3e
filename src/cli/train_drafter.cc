#include <unistd.h>

#include <cstdlib>

#include "cli/commands.h"

namespace tandem {

// The trainer lies beside the program, and calls it back to record states.
void run_train_drafter(std::span<char*> arguments) {
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
  const char* named = std::getenv("TANDEM_PYTHON");
  std::vector<std::string> words{named != nullptr ? named : "python3", "-B",
                                 program.parent_path() / "trainer", "--tandem", program};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  ::execvp(pointers.front(), pointers.data());
  fail("cannot run {}: {}. Training needs Python with PyTorch, which TANDEM_PYTHON may name",
       words.front(), last_system_error());
}

}  // namespace tandem
