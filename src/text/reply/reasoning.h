#pragma once

// The markup with which models set reasoning apart from their answer.

#include <string>
#include <string_view>
#include <vector>

namespace tandem {

inline constexpr std::string_view kThinkOpen = "<think>";
inline constexpr std::string_view kThinkClose = "</think>";

// How a reply starts.
enum class Thinking {
  kNever,
  kMayOpen,  // if its first words are the opening tag
  kOpen,     // the prompt has said that
};

// Plain data, since a request's rules hold it.
struct ReasoningTags {
  std::string open{kThinkOpen};
  std::string close{kThinkClose};
  // Blanks, as the model writes them.
  std::string before_open;
  std::string before_close = "\n";
  // For replies in channels, these start a message: the one behind the reasoning, and the first
  // unless the prompt has.
  std::string after_close;
  std::string lead;

  std::string closing() const { return before_close + close + after_close; }
  bool operator==(const ReasoningTags&) const = default;
};

// One way to write reasoning. Each is in its model's file in formats/.
struct ReasoningFormat {
  // A chat template has this format if its source holds all of these.
  std::vector<std::string_view> signs;
  ReasoningTags tags;
  // Some tokenizers make special tokens of these, but grammars and the parser have to see them.
  std::vector<std::string_view> tokens;
  // The values of reasoning_effort that the model knows, if its template takes any.
  std::vector<std::string_view> efforts;
  bool reopens = false;  // the tags count anywhere in a reply, since they are never meant as text
  bool is_part_of_content = false;  // its templates may take earlier reasoning only there
};

namespace reasoning_formats {

const ReasoningFormat& think();
const ReasoningFormat& glm();
const ReasoningFormat& phi4_mini();
const ReasoningFormat& mistral();
const ReasoningFormat& gemma4();
const ReasoningFormat& harmony();
const ReasoningFormat& inkling();

}  // namespace reasoning_formats

// The format whose signs the template has, or else think().
const ReasoningFormat& reasoning_format_of(std::string_view chat_template);

}  // namespace tandem
