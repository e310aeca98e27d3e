#include "text/bpe/ranked_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "text/base64.h"
#include "text/bpe/byte_alphabet.h"

namespace tandem::bpe {
namespace {

constexpr std::size_t kMostRanks = 1 << 22;
constexpr std::size_t kMostTekkenSpecials = 1 << 16;
constexpr std::size_t kLongestRanked = 1024;  // bytes; finding a token's merges takes their square

// Files before version 11 may list none.
constexpr std::string_view kEarlyTekkenSpecials[] = {"<unk>",
                                                     "<s>",
                                                     "</s>",
                                                     "[INST]",
                                                     "[/INST]",
                                                     "[AVAILABLE_TOOLS]",
                                                     "[/AVAILABLE_TOOLS]",
                                                     "[TOOL_RESULTS]",
                                                     "[/TOOL_RESULTS]",
                                                     "[TOOL_CALLS]",
                                                     "[IMG]",
                                                     "<pad>",
                                                     "[IMG_BREAK]",
                                                     "[IMG_END]",
                                                     "[PREFIX]",
                                                     "[MIDDLE]",
                                                     "[SUFFIX]",
                                                     "[SYSTEM_PROMPT]",
                                                     "[/SYSTEM_PROMPT]",
                                                     "[TOOL_CONTENT]"};

// The checkpoint has it only in its Python code.
constexpr std::string_view kKimiWords =
    R"([\p{Han}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*)"
    R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+)"
    R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr TokenId kKimiSpecials = 256;

// Tokens in the order of their ranks, spelled in the byte-level alphabet.
class RankedTokens {
 public:
  void add(std::string_view base64) {
    const std::string bytes = from_base64(base64);
    if (bytes.empty() || bytes.size() > kLongestRanked)
      fail("token {} has {} bytes", size(), bytes.size());
    if (size() == kMostRanks) fail("it has more than {} tokens", kMostRanks);
    spellings_.push_back(to_byte_alphabet(bytes));
  }

  std::size_t size() const { return spellings_.size(); }

  // Of the first `count`. Any two tokens that spell a third merge, as urgently as its rank says.
  Definition to_definition(std::size_t count, TokenId first_id, std::string_view words) const {
    StringList kept;
    for (std::size_t rank = 0; rank < count; ++rank) kept.push_back(spellings_[rank]);
    std::vector<TokenId> ids(count);
    std::iota(ids.begin(), ids.end(), first_id);
    Vocabulary vocabulary(std::move(kept), std::move(ids));
    for (int byte = 0; byte < 256; ++byte) {
      if (!vocabulary.find(to_byte_alphabet(std::string(1, static_cast<char>(byte)))))
        fail("it has no token for the byte {}", byte);
    }

    StringList merges;
    std::vector<std::uint32_t> ranks;
    for (std::uint32_t rank = 0; rank < count; ++rank) {
      const std::string_view token = spellings_[rank];
      for (std::size_t cut = 1; cut < token.size(); ++cut) {
        const bool in_character = (token[cut] & 0xC0) == 0x80;
        if (in_character || !vocabulary.find(token.substr(0, cut)) ||
            !vocabulary.find(token.substr(cut)))
          continue;
        merges.push_back(token.substr(0, cut));
        merges.push_back(token.substr(cut));
        ranks.push_back(rank);
      }
    }
    return {.model = Model(std::move(vocabulary), merges, ranks, {.ignore_merges = true}),
            .pre_tokenizer = {Split{Pattern::regex(words)}, SpellBytes{}},
            .decoder = {.byte_level = true}};
  }

 private:
  StringList spellings_;
};

// Takes the vocabulary out of the parser's stream, and returns the rest.
Json parse_tekken(const std::string& text, RankedTokens& tokens) {
  using Event = Json::parse_event_t;
  constexpr int kDeepest = 32;
  bool in_vocabulary = false;
  std::string key;
  std::size_t entries = 0;
  return Json::parse(text, [&](int depth, Event event, Json& value) {
    if (depth > kDeepest) fail("it is nested too deeply");
    if (depth == 1 && event == Event::key) in_vocabulary = value == "vocab";
    if (!in_vocabulary || depth < 2) return true;
    if (event == Event::key) key = value.get_ref<const std::string&>();
    if (event == Event::value && key == "token_bytes")
      tokens.add(value.get_ref<const std::string&>());
    const bool is_misplaced = event == Event::value && key == "rank" && value != entries;
    if (is_misplaced || (event == Event::object_end && ++entries != tokens.size()))
      fail("the vocabulary must list each token's bytes once, in the order of their ranks");
    return event == Event::object_start;
  });
}

std::vector<std::string> tekken_specials(const Json& file, std::size_t count) {
  std::vector<std::string> names(std::begin(kEarlyTekkenSpecials), std::end(kEarlyTekkenSpecials));
  if (const auto listed = file.find("special_tokens"); listed != file.end() && !listed->is_null()) {
    names.assign(listed->size(), "");
    for (const Json& token : *listed) {
      const auto rank = token.at("rank").get<std::size_t>();
      if (rank < names.size()) names[rank] = token.at("token_str").get<std::string>();
    }
  }
  if (names.size() > count || std::ranges::count(names, "") > 0)
    fail("its special tokens must have the ranks from 0 on, and be at most {}", count);
  while (names.size() < count) names.push_back(fmt::format("<SPECIAL_{}>", names.size()));
  return names;
}

}  // namespace

Definition read_tekken(const std::string& text) {
  RankedTokens tokens;
  const Json file = parse_tekken(text, tokens);
  const Json& config = file.at("config");
  const auto size = config.at("default_vocab_size").get<std::size_t>();
  const auto specials = config.at("default_num_special_tokens").get<std::size_t>();
  if (specials > std::min(size, kMostTekkenSpecials) || size - specials > tokens.size())
    fail("its {} tokens and {} special ones do not make {}", tokens.size(), specials, size);

  Definition definition = tokens.to_definition(size - specials, static_cast<TokenId>(specials),
                                               config.at("pattern").get<std::string>());
  for (TokenId id = 0; std::string & name : tekken_specials(file, specials)) {
    if (name == "<s>")
      definition.frames.single = {{FramePart::kToken, id}, {FramePart::kFirstText}};
    definition.added_tokens.push_back({.id = id++, .content = std::move(name), .special = true});
  }
  definition.named_tokens = {
      {"bos_token", "<s>"}, {"eos_token", "</s>"}, {"pad_token", "<pad>"}, {"unk_token", "<unk>"}};
  definition.tekken_version = config.value("version", "");
  return definition;
}

Definition read_tiktoken(std::string_view text, const Json& config) {
  if (config.value("tokenizer_class", "") != "TikTokenTokenizer") {
    fail(
        "it does not hold its split pattern, and Tandem knows only that of Kimi's "
        "TikTokenTokenizer, which tokenizer_config.json does not name. Save the tokenizer as "
        "tokenizer.json with transformers");
  }
  RankedTokens tokens;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.empty()) continue;
    const std::size_t space = line.find(' ');
    if (space == line.npos || line.substr(space + 1) != std::to_string(tokens.size()))
      fail("each line must be a token in base64 and its rank, and rank {} is not", tokens.size());
    tokens.add(line.substr(0, space));
  }

  Definition definition = tokens.to_definition(tokens.size(), 0, kKimiWords);
  // The caller adds those that the config names.
  const Json named = config.value("added_tokens_decoder", Json::object());
  const auto first = static_cast<TokenId>(tokens.size());
  for (TokenId id = first; id < first + kKimiSpecials; ++id) {
    if (named.contains(std::to_string(id))) continue;
    definition.added_tokens.push_back(
        {.id = id, .content = fmt::format("<|reserved_token_{}|>", id), .special = true});
  }
  return definition;
}

}  // namespace tandem::bpe
