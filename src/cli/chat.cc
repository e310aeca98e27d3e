#include <unistd.h>

#include <csignal>
#include <iostream>
#include <nlohmann/json.hpp>

#include "api/text_stream.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/event_queue.h"
#include "cli/loaded_model.h"
#include "service/served_model.h"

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
  ~HeldInterrupt() { pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr); }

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

class Conversation {
 public:
  Conversation(const ServedModel& model, const ChatFlags& flags)
      : model_(model), template_(model.chat_template()), flags_(flags) {
    clear();
  }

  void clear() {
    messages_ = Json::array();
    if (flags_.system) messages_.push_back({{"role", "system"}, {"content", *flags_.system}});
  }

  // Prints the reply as it comes, until it ends or stop() says so. If it throws, the turn is
  // undone.
  void answer(const std::string& question, const std::function<bool()>& stop) {
    Json messages = messages_;
    messages.push_back({{"role", "user"}, {"content", question}});
    Request request = model_.default_request();
    request.adapter = static_cast<int>(model_.engine().limits().adapter_contexts.size());
    request.prompt = template_.render(messages, {}).tokens;
    request.sampling.temperature = flags_.temperature.value_or(request.sampling.temperature);
    request.max_tokens = flags_.max_tokens.value_or(request.max_tokens);
    request.seed = flags_.seed.value_or(request.seed);

    const EventQueue events;
    const auto generation = model_.engine().generate(std::move(request), events.sink());
    TextStream stream(model_.tokenizer(), {});
    std::string reply;
    for (bool finished = false; !finished && !stop();) {
      if (auto event = events.poll()) {
        const TextDelta delta = stream.push(std::move(*event));
        show(delta.text);
        reply += delta.text;
        finished = delta.finish.has_value();
      }
    }
    show("\n");
    messages.push_back({{"role", "assistant"}, {"content", reply}});
    messages_ = std::move(messages);
  }

 private:
  const ServedModel& model_;
  const ChatTemplate& template_;
  const ChatFlags& flags_;
  Json messages_;
};

void converse(Conversation& conversation) {
  show("Ctrl-C stops a reply, /clear starts afresh, and /exit or Ctrl-D leaves.\n");
  for (std::string line; show("\n> "), std::getline(std::cin, line) && line != "/exit";) {
    if (line == "/clear") {
      conversation.clear();
    } else if (!line.empty()) {
      try {
        const HeldInterrupt interrupt;
        conversation.answer(line, [&] { return interrupt.pressed(); });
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
  Conversation conversation(served, flags);
  if (piped) {
    conversation.answer(question, [] { return false; });
  } else {
    converse(conversation);
  }
}

}  // namespace tandem
