#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/token.h"
#include "text/chat/call_probe.h"
#include "text/reply/call_format.h"
#include "text/reply/reasoning.h"
#include "text/tokenizer.h"

namespace tandem {

struct ChatOptions {
  const Json* tools = nullptr;   // an array, in OpenAI's form
  const Json* kwargs = nullptr;  // an object of further variables, such as enable_thinking
  bool add_generation_prompt = true;
  // Ends the prompt inside the last message. Needs add_generation_prompt off.
  bool continue_final_message = false;
  std::size_t max_bytes = SIZE_MAX;  // a longer prompt is refused before it is tokenized
  // For a template that shows a turn's text or its calls, but not both in this order.
  bool inserts_text_before_calls = false;
};

struct ChatPrompt {
  std::string text;
  // Complete, with BOS if the template has one. Control tokens spelled by the request are text
  // here, so this can differ from encoding `text`.
  std::vector<TokenId> tokens;
};

// The values of reasoning_effort that APIs have, from the least to the most.
inline constexpr std::string_view kReasoningEfforts[] = {"none", "minimal", "low", "medium",
                                                         "high", "xhigh",   "max"};

// What a template shows of the model that it was written for.
struct ChatHabits {
  bool thinks = false;
  bool lists_tools = false;
  bool writes_calls = false;  // those of earlier turns
  bool has_tool_role = false;
  bool takes_plain_turns = false;  // the user's and the assistant's texts, in turn
  const CallFormat* call_format = &call_formats::hermes();  // lives as long as the template
  chat::FoundFormat::Source call_format_source = chat::FoundFormat::kOurs;
  const ReasoningFormat* reasoning = &reasoning_formats::think();
  bool takes_reasoning_in_content = false;  // and in no field of its own
  std::vector<std::string_view> markers;    // the tokens of both formats
  std::vector<std::string_view> efforts;    // of kReasoningEfforts; empty if any will do
};

// A checkpoint's chat template. Any number of threads may use one.
class ChatTemplate {
 public:
  // Takes the template from `override_file`, or else from the checkpoint. Throws an Error if it is
  // malformed; a checkpoint without one loads, and is not available(). The tokenizer must outlive
  // this object, and stay where it is. `stop_tokens` end a reply, besides the tokenizer's EOS.
  ChatTemplate(const Checkpoint& checkpoint, const Tokenizer& tokenizer,
               const std::optional<std::filesystem::path>& override_file = std::nullopt,
               std::span<const TokenId> stop_tokens = {});
  ChatTemplate(ChatTemplate&&) noexcept;
  ChatTemplate& operator=(ChatTemplate&&) noexcept;
  ~ChatTemplate();

  bool available() const;
  // Of the template that requests with tools get. It must be available.
  const ChatHabits& habits() const;

  // `messages` is an array in OpenAI's form. Each `content` is a string, null, absent, or an array
  // of strings and {"markup": TEXT}, whose TEXT is trusted like the template's own. Throws an
  // Error, meant for the client, if the template refuses them or is not available.
  ChatPrompt render(const Json& messages, const ChatOptions& options) const;
  // Only the text, or nothing in place of an Error.
  std::optional<std::string> try_text(const Json& messages, const ChatOptions& options) const;

 private:
  struct Impl;
  std::unique_ptr<const Impl> impl_;
};

}  // namespace tandem
