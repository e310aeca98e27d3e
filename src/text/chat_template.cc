#include "text/chat_template.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "base/error.h"
#include "text/chat/call_text.h"
#include "text/chat/dialect.h"
#include "text/chat/sources.h"
#include "text/chat/turns.h"
#include "text/jinja/from_json.h"
#include "text/jinja/strings.h"
#include "text/jinja/template.h"
#include "text/reply/reasoning.h"

namespace tandem {
namespace {

using jinja::Dict;
using jinja::Origin;
using jinja::Text;
using jinja::Value;

// Appended to the last message to find its end in the prompt. The space shows whether the template
// trims it.
constexpr std::string_view kContinueMark = "CONTINUE_FINAL_MESSAGE_TAG ";

// Returns the content as it was.
std::string mark_final_message(Dict& message) {
  const Value* content = message.find("content");
  if (content == nullptr || content->text() == nullptr) {
    fail("continue_final_message is set, but the last message has no content");
  }
  std::string original = content->text()->str();
  Text marked = *content->text();
  marked.append(kContinueMark);
  message.set("content", std::move(marked));
  return original;
}

Text cut_at_mark(const Text& prompt, std::string_view content) {
  std::string_view text = prompt.str();
  const std::size_t mark = text.rfind(strip_spaces(kContinueMark, jinja::Side::kRight));
  const bool intact = prompt.find(strip_spaces(content, jinja::Side::kBoth)) != Text::kNotFound;
  if (mark == std::string_view::npos || !intact) {
    fail("continue_final_message is set, but the chat template drops or rewrites the last message");
  }
  const bool trimmed = !text.substr(mark).starts_with(kContinueMark);
  text = text.substr(0, mark);
  return prompt.slice(0, trimmed ? strip_spaces(text, jinja::Side::kRight).size() : mark);
}

jinja::Template compile(const Document& source) {
  try {
    return jinja::Template(source.text);
  } catch (const Error& error) {
    fail("cannot use the chat template in {}: {}. Give another with --chat-template.",
         source.origin, error.what());
  }
}

Dict named_tokens_of(const Tokenizer& tokenizer) {
  Dict tokens;
  for (const auto& [name, spelling] : tokenizer.named_tokens()) tokens.set(name, Text(spelling));
  return tokens;
}

// One Jinja template, with what is known about it.
class Format {
 public:
  Format(const Document& source, const Tokenizer& tokenizer, std::span<const std::string> stops)
      : tokenizer_(tokenizer), template_(compile(source)), constants_(named_tokens_of(tokenizer)) {
    constants_.set("documents", jinja::None{});
    dialect_ = chat::probe_dialect(template_, source.text, constants_);
    find_tool_habits(source.text, stops);
    find_reasoning_habits(source.text);
    for (const AddedToken& token : tokenizer.added_tokens()) {
      const bool is_blank = strip_spaces(token.content, jinja::Side::kLeft).empty();
      // The service writes the tags of tools for templates that do not.
      const bool is_tool_tag = token.content.starts_with("<tool_") ||
                               token.content.starts_with("</tool_") ||
                               std::ranges::count(call_format_->tokens, token.content) > 0;
      if (is_tool_tag || (!is_blank && source.text.find(token.content) != std::string::npos))
        markup_.insert(token.id);
      habits_.thinks |= token.content == kThinkClose;
    }
    habits_.takes_plain_turns = try_text(Json::parse(R"([{"role": "user", "content": "A"},
        {"role": "assistant", "content": "B"}, {"role": "user", "content": "C"}])"),
                                         {})
                                    .has_value();
  }

  const ChatHabits& habits() const { return habits_; }

  std::optional<std::string> try_text(const Json& messages, const ChatOptions& options) const {
    try {
      return text_of(messages, options).str();
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  ChatPrompt render(const Json& messages, const ChatOptions& options) const {
    const Text prompt = text_of(messages, options);
    if (prompt.str().size() > options.max_bytes) {
      fail("the prompt has {} bytes, over the limit of {}. Shorten it", prompt.str().size(),
           options.max_bytes);
    }

    const auto may_control = [&](const AddedToken& token, std::size_t begin, std::size_t end) {
      const Origin origin = prompt.least_trusted(begin, end);
      if (token.special) return origin == Origin::kTemplate;
      return origin != Origin::kRequest || !markup_.contains(token.id);
    };
    return {prompt.str(), tokenizer_.encode_filtered(prompt.str(), may_control)};
  }

 private:
  Text text_of(const Json& messages, const ChatOptions& options) const {
    const Value tools =
        options.tools != nullptr ? chat::read_tools(*options.tools, dialect_) : Value();
    chat::Turns turns = chat::read_turns(messages, dialect_);
    std::optional<std::string> continued;
    if (options.continue_final_message) continued = mark_final_message(turns.back());
    std::optional<chat::TextBeforeCalls> said;
    if (options.inserts_text_before_calls)
      said.emplace(turns, turns.size() - (continued ? 1 : 0), dialect_);
    Text prompt = render_text(turns, variables_for(tools, options));
    if (said) prompt = said->insert_into(prompt, *call_format_);
    return continued ? cut_at_mark(prompt, *continued) : prompt;
  }

  void find_tool_habits(std::string_view source, std::span<const std::string> stops) {
    const auto spells = [&](std::string_view text) { return source.find(text) != source.npos; };
    const auto render_probe = [&](const Json& messages, const Json& tools) {
      return try_text(messages, {.tools = &tools, .add_generation_prompt = false});
    };
    chat::FoundFormat found = chat::find_call_format(source, render_probe, stops);
    call_format_ = std::move(found.format);
    habits_.call_format = call_format_.get();
    habits_.call_format_source = found.source;
    habits_.writes_calls = spells("tool_calls");
    habits_.has_tool_role =
        call_format_->reads_tool_turns || spells("'tool'") || spells(R"("tool")");
    habits_.lists_tools = lists_tools();
  }

  void find_reasoning_habits(std::string_view source) {
    const auto spells = [&](std::string_view text) { return source.find(text) != source.npos; };
    const ReasoningFormat& format = reasoning_format_of(source);
    habits_.reasoning = &format;
    habits_.thinks = !format.signs.empty() || spells(kThinkOpen) || spells(kThinkClose);
    habits_.takes_reasoning_in_content = format.is_part_of_content && !spells("reasoning_content");
    habits_.markers = call_format_->tokens;
    habits_.markers.insert(habits_.markers.end(), format.tokens.begin(), format.tokens.end());
    habits_.efforts = format.efforts;
    if (!format.efforts.empty() || !spells("reasoning_effort")) return;
    const Json question = Json::parse(R"([{"role": "user", "content": "A"}])");
    for (const std::string_view effort : kReasoningEfforts) {
      const Json kwargs = {{"reasoning_effort", effort}, {"enable_thinking", effort != "none"}};
      if (try_text(question, {.kwargs = &kwargs})) habits_.efforts.push_back(effort);
    }
  }

  bool lists_tools() const {
    const auto parse = [](std::string_view json) {
      return *jinja::parse_json(json, Origin::kRequest);
    };
    const Value tools =
        parse(R"([{"type": "function", "function": {"name": "probed_tool", "description": "",
        "parameters": {"type": "object", "properties": {}, "required": []}}}])");
    try {
      const chat::Turns question{*parse(R"({"role": "user", "content": "hi"})").dict()};
      return render_text(question, variables_for(tools, {})).find("probed_tool") != Text::kNotFound;
    } catch (const Error&) {
      return true;  // it looks at them, at least
    }
  }

  Dict variables_for(const Value& tools, const ChatOptions& options) const {
    Dict variables = constants_;
    const Value no_tools = dialect_.needs_tool_list ? Value(jinja::List{}) : Value(jinja::None{});
    variables.set("tools", tools.truthy() ? tools : no_tools);
    variables.set("add_generation_prompt", options.add_generation_prompt);
    const Value kwargs =
        options.kwargs != nullptr ? from_json(*options.kwargs, Origin::kRequest) : Value();
    if (!kwargs.truthy()) return variables;
    if (kwargs.dict() == nullptr) fail("chat_template_kwargs must be an object");
    for (const auto& [key, value] : kwargs.dict()->entries()) {
      const std::string& name = key.string().str();
      if (name == "messages" || name == "tools" || name == "add_generation_prompt") {
        fail("chat_template_kwargs cannot set {}, which is a field of the request", name);
      }
      variables.set(key, value);
    }
    return variables;
  }

  Text run_template(const chat::Turns& turns, Dict variables) const {
    variables.set("messages", jinja::List{{turns.begin(), turns.end()}});
    try {
      return template_.render(variables);
    } catch (const Error& error) {
      fail("the chat template cannot render these messages: {}", error.what());
    }
  }

  Text render_text(const chat::Turns& turns, const Dict& variables) const {
    const chat::Turns apart = place_instructions(turns, dialect_, chat::Folding::kIntoUserTurns);
    try {
      return run_template(apart, variables);
    } catch (const Error&) {
      // Some templates refuse two user turns in a row, or one after a tool's result.
      const chat::Turns joined = place_instructions(turns, dialect_, chat::Folding::kFewestTurns);
      if (joined.size() == apart.size()) throw;
      return run_template(joined, variables);
    }
  }

  const Tokenizer& tokenizer_;
  jinja::Template template_;
  Dict constants_;
  chat::Dialect dialect_;
  std::shared_ptr<const CallFormat> call_format_;
  ChatHabits habits_;
  std::set<TokenId> markup_;  // the added tokens that the template spells, special or not
};

}  // namespace

struct ChatTemplate::Impl {
  std::optional<Format> standard;
  std::optional<Format> tool_use;

  const Format& format_for(const ChatOptions& options) const {
    const bool has_tools = options.tools != nullptr && !options.tools->empty();
    if (tool_use && (has_tools || !standard)) return *tool_use;
    if (standard) return *standard;
    fail(
        "this model has no chat template. Send it a raw prompt, or start Tandem with "
        "--chat-template FILE.");
  }
};

ChatTemplate::ChatTemplate(const Checkpoint& checkpoint, const Tokenizer& tokenizer,
                           const std::optional<std::filesystem::path>& override_file,
                           std::span<const TokenId> stop_tokens) {
  std::vector<std::string> stops;
  for (const TokenId token : stop_tokens) stops.emplace_back(tokenizer.token_bytes(token));
  if (const auto eos = tokenizer.eos_id()) stops.emplace_back(tokenizer.token_bytes(*eos));
  const chat::Sources sources = chat::find_sources(checkpoint, tokenizer, override_file);
  auto impl = std::make_unique<Impl>();
  if (sources.standard) impl->standard.emplace(*sources.standard, tokenizer, stops);
  if (sources.tool_use) impl->tool_use.emplace(*sources.tool_use, tokenizer, stops);
  impl_ = std::move(impl);
}

ChatTemplate::ChatTemplate(ChatTemplate&&) noexcept = default;
ChatTemplate& ChatTemplate::operator=(ChatTemplate&&) noexcept = default;
ChatTemplate::~ChatTemplate() = default;

bool ChatTemplate::available() const { return impl_->standard || impl_->tool_use; }

const ChatHabits& ChatTemplate::habits() const {
  return (impl_->tool_use ? impl_->tool_use : impl_->standard)->habits();
}

ChatPrompt ChatTemplate::render(const Json& messages, const ChatOptions& options) const {
  const Format& format = impl_->format_for(options);
  if (options.continue_final_message && options.add_generation_prompt) {
    fail("continue_final_message needs add_generation_prompt to be false");
  }
  return format.render(messages, options);
}

std::optional<std::string> ChatTemplate::try_text(const Json& messages,
                                                  const ChatOptions& options) const {
  return impl_->format_for(options).try_text(messages, options);
}

}  // namespace tandem
