#include "cli/line_editor.h"

#include <cstdio>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace tandem {
namespace {

constexpr int kHistoryEntries = 1000;

// That shells have taught, and libedit lacks.
constexpr std::pair<const char*, const char*> kUsualKeys[] = {
    {"^R", "em-inc-search-prev"}, {"^W", "ed-delete-prev-word"}, {"\\e[3~", "ed-delete-next-char"},
    {"\\e[1~", "ed-move-to-beg"}, {"\\e[4~", "ed-move-to-end"},  {"\\e[1;5D", "ed-prev-word"},
    {"\\e[1;5C", "em-next-word"}};

const char* give_prompt(EditLine* /*editor*/) { return "> "; }

unsigned char insert_paste(EditLine* editor, int /*key*/) {
  constexpr std::wstring_view kEnd = L"\x1b[201~";
  std::wstring text;
  for (wchar_t next = 0; !text.ends_with(kEnd);) {
    if (el_wgetc(editor, &next) != 1) return CC_EOF;
    if (next != 0) text += next == L'\r' ? L'\n' : next;
  }
  text.resize(text.size() - kEnd.size());
  el_winsertstr(editor, text.c_str());
  return CC_REFRESH;
}

unsigned char insert_line_break(EditLine* editor, int /*key*/) {
  el_insertstr(editor, "\n");
  return CC_REFRESH;
}

unsigned char discard_entry(EditLine* editor, int /*key*/) {
  const LineInfoW* line = el_wline(editor);
  el_cursor(editor, static_cast<int>(line->lastchar - line->cursor));
  el_wdeletestr(editor, static_cast<int>(line->cursor - line->buffer));
  return CC_REFRESH;
}

void bind_key(EditLine* editor, const char* key, const char* name,
              unsigned char (*action)(EditLine*, int)) {
  el_set(editor, EL_ADDFN, name, name, action);
  el_set(editor, EL_BIND, key, name, nullptr);
}

}  // namespace

// Prompts are UTF-8, whatever LANG says. Under the C locale libedit would drop all but ASCII.
LineEditor::LineEditor(std::optional<std::filesystem::path> history_file)
    : history_file_(std::move(history_file)),
      utf8_(::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)),
      earlier_locale_(::uselocale(utf8_)),
      history_(history_init(), history_end),
      editor_(el_init("tandem", stdin, stdout, stderr), el_end) {
  if (!history_ || !editor_) fail("libedit did not start");
  EditLine* editor = editor_.get();
  HistEvent event;
  history(history_.get(), &event, H_SETSIZE, kHistoryEntries);
  history(history_.get(), &event, H_SETUNIQUE, 1);
  load_history();
  el_set(editor, EL_HIST, history, history_.get());
  el_set(editor, EL_PROMPT, give_prompt);
  el_set(editor, EL_EDITOR, "emacs");
  for (const auto& [key, action] : kUsualKeys) el_set(editor, EL_BIND, key, action, nullptr);
  el_source(editor, nullptr);                                   // ~/.editrc
  el_set(editor, EL_SETTY, "-d", "intr=", nullptr);             // so that Ctrl-C is a key
  el_set(editor, EL_SETTY, "-x", "-icanon", "-echo", nullptr);  // between entries, as in mode_
  bind_key(editor, "^C", "discard-entry", discard_entry);
  bind_key(editor, "\\e[200~", "insert-paste", insert_paste);
  bind_key(editor, "\\e\\n", "insert-line-break", insert_line_break);
}

LineEditor::~LineEditor() {
  editor_.reset();
  ::uselocale(earlier_locale_);
  if (utf8_ != nullptr) ::freelocale(utf8_);
}

std::optional<std::string> LineEditor::read() {
  el_set(editor_.get(), EL_PREP_TERM, 1);  // by itself, it would show the prompt first
  el_resize(editor_.get());
  int size = 0;
  const char* line = el_gets(editor_.get(), &size);
  if (line == nullptr) return std::nullopt;
  std::string entry = line;
  entry.erase(entry.find_last_not_of('\n') + 1);
  if (!entry.empty()) remember(entry);
  return entry;
}

void LineEditor::load_history() {
  if (!history_file_) return;
  HistEvent event;
  history(history_.get(), &event, H_CLEAR);
  history(history_.get(), &event, H_LOAD, history_file_->c_str());
}

void LineEditor::remember(const std::string& entry) {
  load_history();  // another chat may have added to it
  HistEvent event;
  history(history_.get(), &event, H_ENTER, entry.c_str());
  if (!history_file_) return;
  std::error_code ignored;
  std::filesystem::create_directories(history_file_->parent_path(), ignored);
  if (history(history_.get(), &event, H_SAVE, history_file_->c_str()) >= 0) return;
  log_warning("cannot write {}, so the history ends with this chat", history_file_->string());
  history_file_.reset();
}

}  // namespace tandem
