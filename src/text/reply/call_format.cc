#include "text/reply/call_format.h"

#include <algorithm>
#include <array>

#include "text/reply/reasoning.h"

namespace tandem {
namespace {

// The first whose signs are there wins, so a variant stands before the format that it varies.
constexpr std::array kCallFormats = {call_formats::qwen_xml,        call_formats::hermes,
                                     call_formats::mistral_named,   call_formats::mistral,
                                     call_formats::deepseek_fenced, call_formats::deepseek,
                                     call_formats::granite,         call_formats::llama};

}  // namespace

const CallFormat* call_format_of(std::string_view chat_template) {
  const auto is_there = [&](std::string_view sign) {
    return chat_template.find(sign) != sign.npos;
  };
  for (const auto format : kCallFormats) {
    if (std::ranges::all_of(format().signs, is_there)) return &format();
  }
  return nullptr;
}

bool is_reply_marker(std::string_view text) {
  if (text == kThinkOpen || text == kThinkClose) return true;
  return std::ranges::any_of(kCallFormats, [&](const auto format) {
    return std::ranges::count(format().tokens, text) > 0;
  });
}

}  // namespace tandem
