#include "service/infill.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "service/prompt.h"

namespace tandem {
namespace {

// Qwen's, StarCoder's and DeepSeek's.
constexpr std::array<std::string_view, 3> kInfillSpellings[] = {
    {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"},
    {"<fim_prefix>", "<fim_suffix>", "<fim_middle>"},
    {"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"}};

constexpr std::string_view kInfillEnds[] = {"<|fim_pad|>", "<|file_sep|>", "<|repo_name|>",
                                            "<fim_pad>", "<file_sep>"};

// A marker, and the text behind it.
using InfillPiece = std::pair<std::string_view, std::string_view>;

std::vector<TokenId> encode_pieces(const Tokenizer& tokenizer, const Infill& infill,
                                   std::initializer_list<InfillPiece> pieces) {
  std::string whole;
  std::vector<std::size_t> marker_places;
  for (const auto& [marker, text] : pieces) {
    if (!marker.empty()) marker_places.push_back(whole.size());
    whole.append(marker).append(text);
  }
  // Qwen's markers are not flagged as special.
  const auto is_control = [&](const AddedToken& token) {
    return token.special || token.content == infill.before_prefix ||
           token.content == infill.before_suffix || token.content == infill.before_middle ||
           std::ranges::count(kInfillEnds, token.content) > 0;
  };
  return tokenizer.encode_filtered(
      whole, [&](const AddedToken& token, std::size_t begin, std::size_t) {
        return !is_control(token) || std::ranges::count(marker_places, begin) > 0;
      });
}

}  // namespace

void Infill::add_stop_tokens(std::vector<TokenId>& tokens) const {
  tokens.insert(tokens.end(), stop_tokens.begin(), stop_tokens.end());
}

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
    for (const std::string_view spelling : {"<|repo_name|>", "<repo_name>"}) {
      if (is_token(spelling)) infill.before_repository = spelling;
    }
    for (const std::string_view spelling : {"<|file_sep|>", "<file_sep>"}) {
      if (is_token(spelling)) infill.before_file = spelling;
    }
    for (const AddedToken& token : tokenizer.added_tokens()) {
      if (std::ranges::count(kInfillEnds, token.content) > 0)
        infill.stop_tokens.push_back(token.id);
    }
    return infill;
  }
  return std::nullopt;
}

// The layout and the made-up names are llama.cpp's, which follows Qwen2.5-Coder's report.
InfillPrompt encode_infill(const ServedModel& model, const Infill& infill, const InfillText& text,
                           int room, const std::string& param) {
  std::size_t bytes = text.prefix.size() + text.suffix.size();
  for (const InfillText::File& file : text.other_files)
    bytes += file.name.size() + file.text.size();
  require_prompt_bytes(model, bytes, param);
  const auto encode = [&](std::initializer_list<InfillPiece> pieces) {
    return encode_pieces(model.tokenizer(), infill, pieces);
  };
  const bool parts_files = text.names_files && !infill.before_file.empty();

  InfillPrompt prompt;
  if (text.names_files && !infill.before_repository.empty())
    prompt.tokens = encode({{infill.before_repository, "myproject\n"}});
  add_missing_bos(prompt.tokens, model.tokenizer());
  std::vector<std::vector<TokenId>> parts;  // from the last to the first
  parts.push_back(
      encode({parts_files ? InfillPiece(infill.before_file, "filename\n") : InfillPiece(),
              {infill.before_prefix, text.prefix},
              {infill.before_suffix, text.suffix},
              {infill.before_middle, ""}}));
  auto length = std::ssize(prompt.tokens) + std::ssize(parts.back());
  for (const InfillText::File& file : std::views::reverse(text.other_files)) {
    const std::string heading = parts_files ? file.name + "\n" : "\n\n--- snippet ---\n\n";
    std::vector<TokenId> part = encode({{infill.before_file, heading}, {"", file.text}});
    length += std::ssize(part);
    prompt.truncated = length > room;
    if (prompt.truncated) break;
    parts.push_back(std::move(part));
  }
  for (; !parts.empty(); parts.pop_back())
    prompt.tokens.insert(prompt.tokens.end(), parts.back().begin(), parts.back().end());
  return prompt;
}

}  // namespace tandem
