#include "checkpoint/gguf/vocabulary.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/log.h"

namespace tandem::gguf {
namespace {

constexpr std::string_view kTokensKey = "tokenizer.ggml.tokens";
constexpr std::size_t kMostJsonBytes = 64 << 20;
constexpr std::size_t kMostAddedTokens = 1 << 16;
constexpr std::size_t kMostAddedBytes = 1 << 20;
constexpr std::size_t kMostEndings = 256;
constexpr std::size_t kLongestPiece = 256;  // bytes; finding a piece's merges takes their square

// A file has room for one EOS, where generation_config.json had a list. Like llama.cpp, we know the
// others by their spelling.
constexpr std::string_view kEndingTokens[] = {
    "<|im_end|>",      "<|eot_id|>",    "<|eom_id|>",           "<|return|>",
    "<|call|>",        "<turn|>",       "<|tool_response>",     "<|endoftext|>",
    "<|end_of_text|>", "<end_of_turn>", "<｜end▁of▁sentence｜>"};
// Some vocabularies have these as ordinary text.
constexpr std::string_view kEndingControlTokens[] = {"</s>",  "<|eot|>", "<EOT>",
                                                     "[EOT]", "[EOS]",   "<eos>"};
// The converter makes these visible, for llama.cpp's own parser. The model has them as special.
constexpr std::string_view kGemmaMarkers[] = {"<|channel>",   "<channel|>",       "<|tool_call>",
                                              "<tool_call|>", "<tool_response|>", "<|\"|>"};

void append_quoted(std::string& json, std::string_view text) {
  json += '"';
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ') {
      json += fmt::format("\\u{:04x}", static_cast<int>(c));
      continue;
    }
    if (c == '"' || c == '\\') json += '\\';
    json += c;
  }
  json += '"';
}

std::string in_quotes(std::string_view text) {
  std::string json;
  append_quoted(json, text);
  return json;
}

// Items are written with a comma behind each.
void close_list(std::string& json, char bracket) {
  if (json.back() == ',') json.pop_back();
  json += bracket;
}

}  // namespace

Vocabulary::Vocabulary(const Metadata& metadata)
    : metadata_(metadata), tokens_(metadata.texts(kTokensKey)) {
  const std::string_view model = metadata.text("tokenizer.ggml.model").value_or("none");
  if (model != "gpt2" && model != "llama" && model != "gemma4") {
    fail(
        "{} has a tokenizer of the kind '{}'. Tandem reads gpt2, which is byte-level BPE, llama, "
        "which is SentencePiece, and gemma4",
        metadata.origin(), printable(model.substr(0, 100)));
  }
  if (model == "gpt2") byte_level_ = &find_pre_tokenizer(metadata, tokens_);
  // Ollama's files call Gemma 4's llama.
  is_gemma4_ =
      model == "gemma4" || (model == "llama" && metadata.text("tokenizer.ggml.pre") == "gemma4");
  if (tokens_.empty()) metadata.fail_lacking(kTokensKey);

  constexpr std::string_view kKindsKey = "tokenizer.ggml.token_type";
  for (const double kind : metadata.numbers(kKindsKey)) {
    kinds_.push_back(
        kind >= +kNormal && kind <= +kUnused ? static_cast<Kind>(static_cast<int>(kind)) : kNormal);
  }
  if (kinds_.empty()) kinds_.resize(tokens_.size(), kNormal);
  if (kinds_.size() < tokens_.size())
    metadata.refuse(kKindsKey, "it must have an entry for each token");
  find_endings();
  for (const std::string_view marker : kGemmaMarkers) {
    if (const auto id = is_gemma4_ ? find_spelled(marker) : std::nullopt) kinds_[*id] = kControl;
  }
}

std::optional<int> Vocabulary::find_spelled(std::string_view spelling) const {
  const auto found = std::ranges::find(tokens_, spelling);
  if (found == tokens_.end()) return std::nullopt;
  return static_cast<int>(found - tokens_.begin());
}

void Vocabulary::find_endings() {
  for (const std::string_view role : {"eos", "eot", "eom"}) {
    if (const auto id = find_id(role)) ending_ids_.push_back(*id);
  }
  // Ollama's converter keeps the list.
  constexpr std::string_view kListKey = "tokenizer.ggml.eos_token_ids";
  const std::vector<double> listed = metadata_.numbers(kListKey);
  if (listed.size() > kMostEndings)
    metadata_.refuse(kListKey, fmt::format("it has more than {} items", kMostEndings));
  for (const double id : listed) {
    if (id >= 0 && id < static_cast<double>(tokens_.size()))
      ending_ids_.push_back(static_cast<int>(id));
  }
  const auto add_spelled = [&](std::string_view spelling, bool only_as_control) {
    const std::optional<int> id = find_spelled(spelling);
    if (!id || (only_as_control && kinds_[*id] != kControl)) return;
    ending_ids_.push_back(*id);
    kinds_[*id] = kControl;
  };
  // In Harmony it ends a message, and the reply goes on.
  if (!find_spelled("<|return|>") || !find_spelled("<|call|>")) add_spelled("<|end|>", false);
  for (const std::string_view spelling : kEndingTokens) add_spelled(spelling, false);
  for (const std::string_view spelling : kEndingControlTokens) add_spelled(spelling, true);
}

std::optional<int> Vocabulary::find_id(std::string_view role) const {
  std::optional<std::int64_t> id =
      metadata_.integer(fmt::format("tokenizer.ggml.{}_token_id", role));
  if (!id && byte_level_ == nullptr)
    id = role == "unknown" ? 0 : role == "bos" ? 1 : role == "eos" ? 2 : -1;
  if (!id || id < 0 || id >= std::ssize(tokens_) || !is_listed(*id)) return std::nullopt;
  return static_cast<int>(*id);
}

void Vocabulary::require_moderate(const std::string& json) const {
  if (json.size() <= kMostJsonBytes) return;
  metadata_.refuse(kTokensKey,
                   fmt::format("the tokenizer would take more than {} MiB", kMostJsonBytes >> 20));
}

std::string Vocabulary::tokenizer_json() const {
  if (byte_level_ != nullptr && byte_level_->is_fallback()) {
    log_warning(
        "{} names no pre-tokenizer of its own, so text may be cut otherwise than in training. Use "
        "a "
        "file from a newer converter",
        metadata_.origin());
  }
  std::string json = fmt::format(
      R"({{"added_tokens":{},"post_processor":{},{},"vocab":{{)", write_added_tokens(),
      write_frame(),
      byte_level_ != nullptr ? write_byte_level_stages() : write_sentence_piece_stages());
  for (std::size_t id = 0; id < tokens_.size(); ++id) {
    if (!is_listed(id)) continue;
    append_quoted(json, tokens_[id]);
    json.append(":").append(std::to_string(id)).append(",");
    require_moderate(json);
  }
  close_list(json, '}');
  json += R"(,"merges":[)";
  byte_level_ != nullptr || is_gemma4_ ? append_stored_merges(json) : append_scored_merges(json);
  json += "}}";
  return json;
}

std::string Vocabulary::write_added_tokens() const {
  // Its markers swallow the white space behind them, which a file does not record.
  const bool is_phi3 = byte_level_ == nullptr && metadata_.text("general.architecture") == "phi3";
  std::string json = "[";
  for (std::size_t id = 0, count = 0, bytes = 0; id < tokens_.size(); ++id) {
    if (kinds_[id] == kNormal || !is_listed(id)) continue;
    bytes += tokens_[id].size();
    if (++count > kMostAddedTokens || bytes > kMostAddedBytes) {
      metadata_.refuse(kTokensKey, "there are more than 65,536 added tokens, or 1 MiB of them");
    }
    const bool strips =
        is_phi3 && tokens_[id] != "<unk>" && tokens_[id] != "<s>" && tokens_[id] != "<|endoftext|>";
    json += fmt::format(R"({{"id":{},"content":{},"special":{},"rstrip":{},"normalized":false}},)",
                        id, in_quotes(tokens_[id]), kinds_[id] != kUserDefined, strips);
  }
  close_list(json, ']');
  return json;
}

std::string Vocabulary::write_frame() const {
  std::vector<std::string> parts;
  std::vector<std::string> ids;
  const auto add = [&](std::string_view role, bool usually) {
    const std::optional<int> id = find_id(role);
    // Early files of Gemma 4 say that it takes no BOS.
    const bool added =
        (is_gemma4_ && role == "bos") ||
        metadata_.flag(fmt::format("tokenizer.ggml.add_{}_token", role)).value_or(usually);
    if (!id || !added) return;
    parts.push_back(fmt::format(R"({{"SpecialToken":{{"id":"{}"}}}})", role));
    ids.push_back(fmt::format(R"("{}":{{"ids":[{}]}})", role, *id));
  };
  add("bos", byte_level_ == nullptr || byte_level_->adds_bos);
  parts.emplace_back(R"({"Sequence":{"id":"A"}})");
  add("eos", false);
  return fmt::format(R"({{"type":"TemplateProcessing","single":[{}],"special_tokens":{{{}}}}})",
                     fmt::join(parts, ","), fmt::join(ids, ","));
}

// These two end within the model's object.

std::string Vocabulary::write_byte_level_stages() const {
  std::string json = metadata_.flag("tokenizer.ggml.normalizer.nfc") == true
                         ? R"("normalizer":{"type":"NFC"},)"
                         : "";
  json += R"("pre_tokenizer":{"type":"Sequence","pretokenizers":[)";
  for (const std::string_view pattern : byte_level_->patterns) {
    if (!pattern.empty())
      json += R"({"type":"Split","pattern":{"Regex":)" + in_quotes(pattern) + "}},";
  }
  json += R"({"type":"ByteLevel","use_regex":false}]},"decoder":{"type":"ByteLevel"},)";
  return json +
         fmt::format(R"("model":{{"type":"BPE","ignore_merges":{})", byte_level_->ignores_merges);
}

std::string Vocabulary::write_sentence_piece_stages() const {
  const bool prefixed = metadata_.flag("tokenizer.ggml.add_space_prefix").value_or(!is_gemma4_);
  std::string json = R"("normalizer":{"type":"Sequence","normalizers":[)";
  if (prefixed) json += R"({"type":"Prepend","prepend":"▁"},)";
  json += R"({"type":"Replace","pattern":{"String":" "},"content":"▁"}]},)"
          R"("decoder":{"type":"Sequence","decoders":[)"
          R"({"type":"Replace","pattern":{"String":"▁"},"content":" "},)"
          R"({"type":"ByteFallback"},{"type":"Fuse"})";
  if (prefixed) json += R"(,{"type":"Strip","content":" ","start":1,"stop":0})";
  json += R"(]},"model":{"type":"BPE","byte_fallback":true)";
  if (const auto id = find_id("unknown")) json += R"(,"unk_token":)" + in_quotes(tokens_[*id]);
  return json;
}

void Vocabulary::append_stored_merges(std::string& json) const {
  constexpr std::string_view kKey = "tokenizer.ggml.merges";
  if (!metadata_.contains(kKey)) metadata_.fail_lacking(kKey);
  for (const std::string_view merge : metadata_.texts(kKey)) {
    append_quoted(json, merge);
    json += ',';
    require_moderate(json);
  }
  close_list(json, ']');
}

// SentencePiece joins any two neighbours that spell a piece: the best score first, and of equal
// ones the leftmost. A list's order cannot say "equal", so the merges come with their ranks.
void Vocabulary::append_scored_merges(std::string& json) const {
  constexpr std::string_view kKey = "tokenizer.ggml.scores";
  const std::vector<double> scores = metadata_.numbers(kKey);
  if (scores.size() < tokens_.size())
    metadata_.refuse(kKey, "it must have an entry for each token");
  std::vector<double> descending = scores;
  std::ranges::sort(descending, std::greater());
  std::unordered_set<std::string_view> pieces(tokens_.size());
  for (std::size_t id = 0; id < tokens_.size(); ++id) {
    if (is_listed(id)) pieces.insert(tokens_[id]);
  }

  std::string ranks = "[";
  for (std::size_t id = 0; id < tokens_.size(); ++id) {
    const std::string_view piece = tokens_[id];
    if (kinds_[id] != kNormal) continue;
    if (piece.size() > kLongestPiece)
      metadata_.refuse(kTokensKey, fmt::format("a piece is longer than {} bytes", kLongestPiece));
    const auto rank =
        std::ranges::lower_bound(descending, scores[id], std::greater()) - descending.begin();
    for (std::size_t cut = 1; cut < piece.size(); ++cut) {
      if (!pieces.contains(piece.substr(0, cut)) || !pieces.contains(piece.substr(cut))) continue;
      json +=
          fmt::format("[{},{}],", in_quotes(piece.substr(0, cut)), in_quotes(piece.substr(cut)));
      ranks.append(std::to_string(rank)).append(",");
    }
    require_moderate(json);
  }
  close_list(json, ']');
  close_list(ranks, ']');
  json.append(R"(,"merge_ranks":)").append(ranks);
}

std::string Vocabulary::tokenizer_config_json() const {
  std::string json = "{";
  for (const auto& [role, key] :
       {std::pair("bos", "bos_token"), std::pair("eos", "eos_token"),
        std::pair("unknown", "unk_token"), std::pair("padding", "pad_token")}) {
    if (const auto id = find_id(role))
      json += fmt::format(R"("{}":{},)", key, in_quotes(tokens_[*id]));
  }
  close_list(json, '}');
  return json;
}

std::string Vocabulary::generation_config_json() const {
  std::string json = fmt::format(R"({{"eos_token_id":[{}])", fmt::join(ending_ids_, ","));
  for (const auto& [from, to] :
       {std::pair("temp", "temperature"), std::pair("top_k", "top_k"), std::pair("top_p", "top_p"),
        std::pair("min_p", "min_p"), std::pair("penalty_repeat", "repetition_penalty")}) {
    if (const auto value = metadata_.number(fmt::format("general.sampling.{}", from)))
      json += fmt::format(R"(,"{}":{})", to, *value);
  }
  return json + "}";
}

}  // namespace tandem::gguf
