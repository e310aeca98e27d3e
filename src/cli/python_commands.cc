// Commands that are written in Python. Each lies beside the program, reads its own flags, and calls
// the program back to run the model.

#include <unistd.h>

#include <cstdlib>

#include "cli/commands.h"

namespace tandem {
namespace {

[[noreturn]] void become_python(std::string_view script, std::span<char*> arguments,
                                std::string_view need) {
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
  const char* named = std::getenv("TANDEM_PYTHON");
  std::vector<std::string> words{named != nullptr ? named : "python3", "-B",
                                 program.parent_path() / script, "--tandem", program};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  ::execvp(pointers.front(), pointers.data());
  fail("cannot run {}: {}. {}, which TANDEM_PYTHON may name", words.front(), last_system_error(),
       need);
}

}  // namespace

void run_train_drafter(std::span<char*> arguments) {
  become_python("trainer", arguments, "Training needs Python with PyTorch");
}

void run_verify(std::span<char*> arguments) {
  become_python("verifier/verify.py", arguments,
                "Verifying needs Python with PyTorch and transformers");
}

}  // namespace tandem
