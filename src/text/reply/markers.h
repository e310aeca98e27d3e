#pragma once

// The markup with which models set reasoning and tool calls apart from their answer.

#include <algorithm>
#include <array>
#include <string_view>

namespace tandem {

inline constexpr std::string_view kThinkOpen = "<think>";
inline constexpr std::string_view kThinkClose = "</think>";
inline constexpr std::string_view kCallOpen = "<tool_call>";
inline constexpr std::string_view kCallClose = "</tool_call>";
inline constexpr std::string_view kLlamaCalls = "<|python_tag|>";
inline constexpr std::string_view kMistralCalls = "[TOOL_CALLS]";
inline constexpr std::string_view kMistralArguments = "[ARGS]";
inline constexpr std::string_view kDeepSeekCallsOpen = "<｜tool▁calls▁begin｜>";
inline constexpr std::string_view kDeepSeekCallsClose = "<｜tool▁calls▁end｜>";
inline constexpr std::string_view kDeepSeekCallOpen = "<｜tool▁call▁begin｜>";
inline constexpr std::string_view kDeepSeekCallClose = "<｜tool▁call▁end｜>";
inline constexpr std::string_view kDeepSeekSeparator = "<｜tool▁sep｜>";

// Some tokenizers make special tokens of these, but grammars and the parser have to see them.
inline bool is_reply_marker(std::string_view text) {
  constexpr std::array kAll = {kThinkOpen,        kThinkClose,        kCallOpen,
                               kCallClose,        kLlamaCalls,        kMistralCalls,
                               kMistralArguments, kDeepSeekCallsOpen, kDeepSeekCallsClose,
                               kDeepSeekCallOpen, kDeepSeekCallClose, kDeepSeekSeparator};
  return std::ranges::find(kAll, text) != kAll.end();
}

// How a reply starts.
enum class Thinking {
  kNever,
  kMayOpen,  // if its first words are kThinkOpen
  kOpen,     // the prompt has said that
};

}  // namespace tandem
