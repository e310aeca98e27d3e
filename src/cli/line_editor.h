#pragma once

#include <histedit.h>

#include <clocale>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "cli/terminal_mode.h"

namespace tandem {

// Reads entries from the terminal, with libedit's editing and history. A paste, or Alt-Enter, makes
// an entry of several lines, and Ctrl-C discards one.
class LineEditor {
 public:
  // Without a file, the history lasts as long as this object.
  explicit LineEditor(std::optional<std::filesystem::path> history_file);
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  // Nothing at the end of the input.
  std::optional<std::string> read();

 private:
  void load_history();
  void remember(const std::string& entry);

  std::optional<std::filesystem::path> history_file_;
  TerminalMode mode_;
  locale_t utf8_;
  locale_t earlier_locale_;
  std::unique_ptr<History, void (*)(History*)> history_;
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_;
};

}  // namespace tandem
