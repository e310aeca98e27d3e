#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/reply/call_header.h"
#include "text/reply/channels.h"

namespace tandem {

// How a model is meant to write its calls. What is read is more lenient.
struct CallSyntax {
  std::string before_calls;
  std::string before_name;
  std::string after_name;
  std::string after_arguments;
  std::string between_calls;
  std::string after_calls;

  std::string call(std::string_view name, std::string_view arguments) const {
    return (before_name + std::string(name) + after_name).append(arguments) + after_arguments;
  }
};

// Arguments as XML, with a tag for each. The defaults are Qwen's.
struct ParameterTags {
  std::string before_key = "<parameter=";
  std::string after_key = ">\n";
  std::string after_value = "\n</parameter>";
  std::string between = "\n";
  std::string after_all = "</function>";  // the first word behind the last
  // One of these follows `after_key`, if the tags tell strings from other types.
  std::string before_string;
  std::string before_json;
};

// All that the parser, the grammars and the prompt need to know about one way to write tool calls.
// Each has a file in formats/, or is derived from a chat template.
struct CallFormat {
  using Markers = std::vector<std::string_view>;

  // A chat template has this format if its source holds all of these.
  Markers signs;
  CallSyntax syntax;
  std::string other_before_calls;  // a second spelling that grammars allow, if models have one
  // What grammars allow before a call's arguments, if the syntax's own spelling is not all. {name}
  // stands for the tool, and {id} for a match of `id_pattern`.
  Markers headers;
  std::string_view id_pattern;
  // Some tokenizers make special tokens of these, but grammars and the parser have to see them.
  Markers tokens;
  Markers stops;  // tokens that end a reply, even if the checkpoint does not list them

  // With these, headers of messages tell calls from text, and the next markers are not needed.
  std::optional<Channels> channels;

  Markers openers;          // start a call in prose
  Markers further_openers;  // start one behind another call
  Markers fillers;          // mean nothing behind a call
  // If a model has left its opener out, these start a call of an offered tool: anywhere, or only
  // before any prose.
  Markers inner_openers;
  Markers first_openers;
  // Reads from an opener to the arguments. Gives nothing if the text is no call after all.
  std::function<std::optional<reply::CallHeader>(reply::Cursor& text, const ToolSet& tools)>
      read_header;

  ParameterTags tags;
  bool has_xml_arguments = false;
  std::string_view string_delimiter;  // if arguments are as in delimited_arguments.h
  bool has_unmarked_calls = false;    // a JSON object that names a tool is a call
  bool one_call_a_turn = false;
  bool reads_tool_turns = false;           // even if its template never names that role
  bool numbers_calls = false;              // earlier calls get the ids functions.NAME:INDEX
  bool has_tools_in_system_field = false;  // as JSON, in the message's `tools`
};

namespace call_formats {

const CallFormat& hermes();
const CallFormat& qwen_xml();
const CallFormat& llama();
const CallFormat& mistral();
const CallFormat& mistral_named();
const CallFormat& mistral_with_ids();
const CallFormat& deepseek();
const CallFormat& deepseek_fenced();
const CallFormat& deepseek_dsml();
const CallFormat& granite();
const CallFormat& gemma4();
const CallFormat& harmony();
const CallFormat& inkling();
const CallFormat& kimi();
const CallFormat& phi4();

}  // namespace call_formats

// The format whose signs the template has, or null.
const CallFormat* call_format_of(std::string_view chat_template);

// Whether it is among the `tokens` of any format of calls or of reasoning.
bool is_reply_marker(std::string_view text);

}  // namespace tandem
