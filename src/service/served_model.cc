#include "service/served_model.h"

#include <algorithm>
#include <ctime>

#include "base/error.h"
#include "base/log.h"
#include "service/entropy.h"

namespace tandem {
namespace {

void report_call_format(const ChatHabits& habits) {
  const CallSyntax& syntax = habits.call_format->syntax;
  const std::string example = syntax.before_calls + syntax.call("NAME", "...") + syntax.after_calls;
  if (habits.call_format_source == chat::FoundFormat::kDerived)
    log_info("derived the format of tool calls from the chat template: {}", example);
  if (habits.call_format_source == chat::FoundFormat::kUnknown) {
    log_warning(
        "cannot tell from the chat template how this model writes tool calls, so they may come "
        "back "
        "as text. tool_choice 'required' still works, and forces {}",
        example);
  }
}

// A GGUF file has room for one stop token, and some generation_config.json files lack one. The end
// of a message in channels is none, though other models stop at a token that is spelled the same.
void fit_stop_tokens(const CallFormat& format, const Tokenizer& tokenizer, int vocab_size,
                     std::vector<TokenId>& stops) {
  for (const AddedToken& token : tokenizer.added_tokens()) {
    if (format.channels && token.content == format.channels->end) std::erase(stops, token.id);
    if (std::ranges::count(format.stops, token.content) > 0 && token.id < vocab_size &&
        std::ranges::count(stops, token.id) == 0)
      stops.push_back(token.id);
  }
}

}  // namespace

ServedModel::ServedModel(const Checkpoint& checkpoint, LazyTokenizer tokenizer, Engine& engine,
                         const ServedModelOptions& options)
    : engine_(engine),
      tokenizer_owner_(std::move(tokenizer)),
      tokenizer_(tokenizer_owner_.get()),
      defaults_(
          read_generation_defaults(checkpoint, tokenizer_.eos_id(), engine.limits().vocab_size)),
      names_{options.id},
      adapters_(options.adapters),
      fingerprint_("tandem-" TANDEM_VERSION),
      commit_(options.commit),
      limits_(options.limits),
      created_(std::time(nullptr)) {
  limits_.sampling.apply_to(defaults_.sampling);
  for (const std::string& alias : options.aliases) {
    if (!find_adapter(alias)) names_.push_back(alias);
  }
  if (!options.variant.empty()) fingerprint_ += "-" + options.variant;

  try {
    chat_template_.emplace(checkpoint, tokenizer_, options.chat_template, defaults_.stop_tokens);
    if (!chat_template_->available()) {
      why_no_chat_ = "this model has no chat template";
      return;
    }
    const ChatHabits& habits = chat_template_->habits();
    report_call_format(habits);
    fit_stop_tokens(*habits.call_format, tokenizer_, engine.limits().vocab_size,
                    defaults_.stop_tokens);
  } catch (const Error& error) {
    if (options.chat_template) throw;
    why_no_chat_ = "this model's chat template cannot be read";
    log_warning("only raw prompts will work: {}", error.what());
  }
}

const ChatTemplate& ServedModel::chat_template() const {
  if (!why_no_chat_.empty()) {
    fail("{}. Use /v1/completions, or start Tandem with --chat-template FILE", why_no_chat_);
  }
  return *chat_template_;
}

std::optional<int> ServedModel::find_adapter(std::string_view name) const {
  const auto found = std::ranges::find(adapters_, name);
  if (found != adapters_.end()) return 1 + static_cast<int>(found - adapters_.begin());
  return std::ranges::count(names_, name) > 0 ? std::optional(0) : std::nullopt;
}

int ServedModel::max_input_tokens(int adapter) const {
  const int most = engine_.limits().context(adapter) - 1;
  return std::min(most, limits_.max_input_tokens.value_or(most));
}

std::size_t ServedModel::max_prompt_bytes() const {
  constexpr std::size_t kLeast = 2 << 20;     // above TGI's limit on a body
  constexpr std::size_t kBytesPerToken = 32;  // eight times what prose has
  return std::max(kLeast, kBytesPerToken * engine_.limits().longest_context());
}

Request ServedModel::default_request() const {
  return {.max_tokens = engine_.limits().longest_context(),
          .stop_tokens = defaults_.stop_tokens,
          .sampling = defaults_.sampling,
          .seed = system_entropy()};
}

}  // namespace tandem
