#include "text/reply/call_format.h"

#include <algorithm>
#include <array>
#include <set>

#include "text/reply/reasoning.h"

namespace tandem {
namespace {

// The first whose signs are there wins, so a variant stands before the format that it varies.
constexpr std::array kCallFormats = {call_formats::harmony,
                                     call_formats::inkling,
                                     call_formats::gemma4,
                                     call_formats::kimi,
                                     call_formats::deepseek_dsml,
                                     call_formats::qwen_xml,
                                     call_formats::hermes,
                                     call_formats::mistral_with_ids,
                                     call_formats::mistral_named,
                                     call_formats::mistral,
                                     call_formats::deepseek_fenced,
                                     call_formats::deepseek,
                                     call_formats::granite,
                                     call_formats::llama,
                                     call_formats::phi4};

constexpr std::array kReasoningFormats = {reasoning_formats::harmony, reasoning_formats::inkling,
                                          reasoning_formats::gemma4,  reasoning_formats::mistral,
                                          reasoning_formats::glm,     reasoning_formats::phi4_mini,
                                          reasoning_formats::think};

bool has_signs(std::string_view chat_template, const CallFormat::Markers& signs) {
  return std::ranges::all_of(
      signs, [&](std::string_view sign) { return chat_template.find(sign) != sign.npos; });
}

}  // namespace

const ReasoningFormat& reasoning_formats::think() {
  static const ReasoningFormat format{.tokens = {kThinkOpen, kThinkClose}};
  return format;
}

const CallFormat* call_format_of(std::string_view chat_template) {
  for (const auto format : kCallFormats) {
    if (has_signs(chat_template, format().signs)) return &format();
  }
  return nullptr;
}

const ReasoningFormat& reasoning_format_of(std::string_view chat_template) {
  for (const auto format : kReasoningFormats) {
    if (has_signs(chat_template, format().signs)) return format();
  }
  return reasoning_formats::think();
}

bool is_reply_marker(std::string_view text) {
  static const auto markers = [] {
    std::set<std::string_view> all;
    for (const auto format : kCallFormats)
      all.insert(format().tokens.begin(), format().tokens.end());
    for (const auto format : kReasoningFormats)
      all.insert(format().tokens.begin(), format().tokens.end());
    return all;
  }();
  return markers.contains(text);
}

}  // namespace tandem
