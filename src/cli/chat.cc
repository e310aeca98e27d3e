#include <unistd.h>

#include <csignal>
#include <iostream>
#include <utility>

#include "base/file.h"
#include "base/log.h"
#include "base/variables.h"
#include "cli/commands.h"
#include "cli/line_editor.h"
#include "cli/loaded_model.h"
#include "service/chat_plan.h"
#include "service/generate_blocking.h"

namespace tandem {
namespace {

// While it lives, Ctrl-C is held back for pressed() to find. The engine's threads take no signals.
class HeldInterrupt {
 public:
  HeldInterrupt() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }
  HeldInterrupt(const HeldInterrupt&) = delete;
  HeldInterrupt& operator=(const HeldInterrupt&) = delete;
  ~HeldInterrupt() {
    pressed();  // perhaps twice
    pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
  }

  bool pressed() const {
    const timespec now{};
    return sigtimedwait(&signals_, nullptr, &now) == SIGINT;
  }

 private:
  sigset_t signals_{};
};

// A model's text must not drive the terminal.
void show(std::string_view text) {
  if (::isatty(STDOUT_FILENO) == 0) {
    std::cout << text;
  } else {
    std::cout << printable(text, "\n\t");
  }
  if (!std::cout.flush()) fail("cannot write to standard output: {}", last_system_error());
}

// Prints a reply as it comes, with its reasoning between <think> tags.
class ReplyPrinter {
 public:
  void print(const Reply& delta) {
    if (!delta.reasoning.empty() && !std::exchange(in_reasoning_, true))
      show(fmt::format("{}\n", kThinkOpen));
    show(delta.reasoning);
    if (!delta.text.empty() && std::exchange(in_reasoning_, false))
      show(fmt::format("\n{}\n\n", kThinkClose));
    show(delta.text);
  }

 private:
  bool in_reasoning_ = false;
};

// On standard error, so that a pipe gets the reply alone.
void show_speed(const RequestSummary& summary) {
  const TokenUsage& tokens = summary.tokens;
  std::string text = fmt::format("{} tokens", tokens.completion);
  if (tokens.completion > 1 && summary.decode_seconds() > 0)
    text += fmt::format(" at {:.1f} a second",
                        static_cast<double>(tokens.completion - 1) / summary.decode_seconds());
  fmt::print(stderr, "[{}; {} of the prompt read in {:.2f} s]\n", text,
             tokens.prompt - tokens.cached, summary.first_token_seconds);
}

class Chat {
 public:
  Chat(const ServedModel& model, const ChatFlags& flags) : model_(model), flags_(flags) {
    model.chat_template();  // fails now, if there is none
    clear();
  }

  void clear() {
    history_ = {};
    if (flags_.system) history_.messages.push_back({.role = Role::kSystem, .text = flags_.system});
  }

  // Prints the reply until it ends or stop() says so. If it throws, the turn is undone.
  void answer(const std::string& question, const std::function<bool()>& stop) {
    Conversation conversation = history_;
    conversation.messages.push_back({.role = Role::kUser, .text = question});
    ReplyPrinter printer;
    std::optional<RequestSummary> summary;
    const std::vector<Reply> replies =
        generate_blocking(plan_chat(model_, conversation, {.request = request(), .streamed = true}),
                          {.on_delta = [&](const Reply& delta) { printer.print(delta); },
                           .on_finish = [&](const RequestSummary& last) { summary = last; },
                           .should_stop = stop});
    show("\n");
    if (summary) show_speed(*summary);
    conversation.messages.push_back(replies.front().to_message());
    history_ = std::move(conversation);
  }

 private:
  Request request() const {
    Request request = model_.default_request();
    request.adapter = static_cast<int>(model_.engine().limits().adapter_contexts.size());
    flags_.sampling.apply_to(request.sampling);
    request.max_tokens = flags_.max_tokens.value_or(request.max_tokens);
    request.seed = flags_.seed.value_or(request.seed);
    return request;
  }

  const ServedModel& model_;
  const ChatFlags& flags_;
  Conversation history_;
};

std::optional<std::filesystem::path> find_history_file() {
  if (const auto state = path_in_variable("XDG_STATE_HOME")) return *state / "tandem/history";
  if (const auto home = path_in_variable("HOME")) return *home / ".local/state/tandem/history";
  return std::nullopt;
}

// For output that goes to a file or a pipe, where nothing can be edited.
std::optional<std::string> read_plain_line() {
  show("> ");
  std::string line;
  return std::getline(std::cin, line) ? std::optional(line) : std::nullopt;
}

void converse(Chat& chat, const ChatFlags& flags) {
  std::optional<LineEditor> editor;
  if (::isatty(STDOUT_FILENO) != 0)
    editor.emplace(flags.no_history ? std::nullopt : find_history_file());
  show("Ctrl-C stops a reply, /clear starts afresh, and /exit or Ctrl-D leaves.\n");
  while (true) {
    show("\n");
    const std::string line = (editor ? editor->read() : read_plain_line()).value_or("/exit");
    if (line == "/exit") break;
    if (line == "/clear") {
      chat.clear();
    } else if (!line.empty()) {
      try {
        const HeldInterrupt interrupt;
        chat.answer(line, [&] { return interrupt.pressed(); });
      } catch (const Error& error) {
        std::cerr << "error: " << printable(error.what()) << ". /clear starts afresh\n";
      }
    }
  }
  show("\n");
}

std::string read_piped_question() {
  std::string text(std::istreambuf_iterator<char>(std::cin), {});
  text.erase(text.find_last_not_of("\r\n") + 1);
  if (text.empty()) fail("standard input is empty. Pipe in a question, or run this in a terminal");
  return text;
}

}  // namespace

void run_chat(const ModelFlags& model, const ChatFlags& flags) {
  if (model.adapters.size() > 1) fail("a chat talks to one adapter. Give --lora once");
  const bool piped = ::isatty(STDIN_FILENO) == 0;
  const std::string question = piped ? read_piped_question() : "";
  LoadedModel loaded(model);
  const ServedModel served(loaded.checkpoint(), loaded.tokenizer(), loaded.engine(),
                           {.id = model.model, .chat_template = model.chat_template});
  Chat chat(served, flags);
  if (piped) {
    chat.answer(question, [] { return false; });
  } else {
    converse(chat, flags);
  }
}

}  // namespace tandem
