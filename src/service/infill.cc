#include "service/infill.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace tandem {
namespace {

// Qwen's, StarCoder's and DeepSeek's.
constexpr std::array<std::string_view, 3> kInfillSpellings[] = {
    {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"},
    {"<fim_prefix>", "<fim_suffix>", "<fim_middle>"},
    {"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"}};

constexpr std::string_view kInfillEnds[] = {"<|fim_pad|>", "<|file_sep|>", "<|repo_name|>",
                                            "<fim_pad>", "<file_sep>"};

}  // namespace

std::string Infill::prompt(std::string_view prefix, std::string_view suffix) const {
  return fmt::format("{}{}{}{}{}", before_prefix, prefix, before_suffix, suffix, before_middle);
}

std::optional<Infill> find_infill(const Tokenizer& tokenizer) {
  const auto is_token = [&](std::string_view spelling) {
    return std::ranges::count(tokenizer.added_tokens(), spelling, &AddedToken::content) > 0;
  };
  for (const auto& spellings : kInfillSpellings) {
    if (!std::ranges::all_of(spellings, is_token)) continue;
    Infill infill{spellings[0], spellings[1], spellings[2]};
    for (const AddedToken& token : tokenizer.added_tokens()) {
      if (std::ranges::count(kInfillEnds, token.content) > 0)
        infill.stop_tokens.push_back(token.id);
    }
    return infill;
  }
  return std::nullopt;
}

}  // namespace tandem
