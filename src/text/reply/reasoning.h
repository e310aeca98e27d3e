#pragma once

// The markup with which models set reasoning apart from their answer.

#include <string_view>

namespace tandem {

inline constexpr std::string_view kThinkOpen = "<think>";
inline constexpr std::string_view kThinkClose = "</think>";

// How a reply starts.
enum class Thinking {
  kNever,
  kMayOpen,  // if its first words are kThinkOpen
  kOpen,     // the prompt has said that
};

}  // namespace tandem
