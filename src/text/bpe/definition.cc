#include "text/bpe/definition.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "text/base64.h"
#include "text/bpe/ranked_files.h"

namespace tandem::bpe {
namespace {

// Tables are indexed by id, so an absurd one must not size them.
constexpr std::uint64_t kMaxTokenId = 1 << 22;
// Pre-tokenizer steps run inside one another.
constexpr std::size_t kMaxSteps = 64;
constexpr int kMaxJsonDepth = 32;
constexpr std::string_view kPunctuationMark = R"([\p{P}$+<=>^`|~])";
constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

const Json& field(const Json& object, const char* key) {
  static const Json null;
  return object.contains(key) ? object[key] : null;
}

std::string text_of(const Json& object, const char* key) {
  return object.at(key).get<std::string>();
}

bool flag(const Json& object, const char* key, bool fallback = false) {
  const Json& value = field(object, key);
  return value.is_null() ? fallback : value.get<bool>();
}

TokenId to_id(const Json& value) {
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() > kMaxTokenId) {
    fail("{} is not a token id", value.dump());
  }
  return value.get<TokenId>();
}

// Takes the vocabulary and the merges out of the parser's stream. As a DOM they would cost ten
// times the file's size, and quadratic time.
struct LargeTables {
  StringList spellings;
  std::vector<TokenId> ids;
  std::vector<double> scores;  // of a Unigram model, whose ids are its pieces' places
  StringList merges;
  std::vector<std::uint32_t> ranks;  // only a GGUF file's SentencePiece model gives them
  std::string section;
  std::string table;

  // Returns whether the parser should keep what it has just read.
  bool take(int depth, Json::parse_event_t event, const Json& value) {
    using Event = Json::parse_event_t;
    if (depth > kMaxJsonDepth) fail("it is nested too deeply");
    if (event == Event::key && depth <= 2)
      (depth == 1 ? section : table) = value.get<std::string>();
    const bool large = table == "vocab" || table == "merges" || table == "merge_ranks";
    if (depth < 3 || section != "model" || !large) return true;

    if (table == "vocab" && depth == 3) {
      if (event == Event::key) spellings.push_back(value.get_ref<const std::string&>());
      if (event == Event::value) ids.push_back(to_id(value));
    } else if (table == "vocab" && event == Event::value && value.is_string()) {
      ids.push_back(to_id(spellings.size()));
      spellings.push_back(value.get_ref<const std::string&>());
    } else if (table == "vocab" && event == Event::value) {
      scores.push_back(value.get<double>());
    } else if (table == "merges" && event == Event::value) {
      add_merge(value.get_ref<const std::string&>(), /*is_half=*/depth > 3);
    } else if (table == "merges" && event == Event::array_end && merges.size() % 2 != 0) {
      fail("merge {} is not a pair", merges.size() / 2);
    } else if (table == "merge_ranks" && event == Event::value) {
      ranks.push_back(to_id(value));
    }
    return event == Event::array_start;
  }

  void add_merge(std::string_view text, bool is_half) {
    if (is_half) {
      merges.push_back(text);
    } else if (!text.starts_with("#version")) {
      const std::size_t space = text.find(' ');
      if (space == std::string_view::npos) fail("the merge `{}` is not a pair", text);
      merges.push_back(text.substr(0, space));
      merges.push_back(text.substr(space + 1));
    }
  }
};

Vocabulary take_vocabulary(LargeTables& tables) {
  if (tables.ids.empty() || tables.ids.size() != tables.spellings.size()) {
    fail("the vocabulary must map tokens to ids");
  }
  return {std::move(tables.spellings), std::move(tables.ids)};
}

Model read_bpe(const Json& model, LargeTables tables) {
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = field(model, key);
    const bool off = value.is_string() ? value.get<std::string>().empty() : value == 0;
    if (!value.is_null() && !off) fail("BPE with {} is not supported", key);
  }
  ModelOptions options{.fuse_unk = flag(model, "fuse_unk"),
                       .byte_fallback = flag(model, "byte_fallback"),
                       .ignore_merges = flag(model, "ignore_merges")};
  if (!field(model, "unk_token").is_null()) options.unk_token = text_of(model, "unk_token");
  return {take_vocabulary(tables), tables.merges, tables.ranks, options};
}

Unigram read_unigram(const Json& model, LargeTables tables) {
  if (flag(model, "byte_fallback")) fail("Unigram with byte_fallback is not supported");
  if (!model.at("vocab").is_array() || tables.scores.size() != tables.spellings.size())
    fail("each piece must have one score");
  return {take_vocabulary(tables), std::move(tables.scores), to_id(model.at("unk_id"))};
}

// Early files do not name the type.
std::string type_of_model(const Json& model) {
  if (model.contains("type")) return text_of(model, "type");
  if (model.contains("merges")) return "BPE";
  if (model.contains("unk_id")) return "Unigram";
  return model.contains("max_input_chars_per_word") ? "WordPiece" : "without merges";
}

AnyModel read_model(const Json& model, LargeTables tables, bool encode_only) {
  const std::string type = type_of_model(model);
  if (type == "BPE") return read_bpe(model, std::move(tables));
  if (!encode_only) fail("a model of type {} is not supported, only BPE", type);
  if (type == "Unigram") return read_unigram(model, std::move(tables));
  if (type != "WordPiece") fail("a model of type {} is not supported", type);
  return WordPiece(take_vocabulary(tables), text_of(model, "unk_token"),
                   text_of(model, "continuing_subword_prefix"),
                   model.at("max_input_chars_per_word").get<std::size_t>());
}

// The steps of a stage, which is null, one step, or a Sequence that lists them under `list_key`.
std::vector<const Json*> steps_of(const Json& stage, const char* list_key) {
  if (stage.is_null()) return {};
  if (text_of(stage, "type") != "Sequence") return {&stage};
  std::vector<const Json*> steps;
  for (const Json& part : stage.at(list_key)) {
    for (const Json* step : steps_of(part, list_key)) steps.push_back(step);
    if (steps.size() > kMaxSteps) fail("it has more than {} {}", kMaxSteps, list_key);
  }
  return steps;
}

Pattern read_pattern(const Json& step) {
  const Json& pattern = step.at("pattern");
  return pattern.contains("String") ? Pattern::literal(text_of(pattern, "String"))
                                    : Pattern::regex(text_of(pattern, "Regex"));
}

// transformers lets tokenizer_config.json overrule the step.
BertCleanup read_bert_cleanup(const Json& step, const Json& config) {
  const bool lowercases = flag(config, "do_lower_case", flag(step, "lowercase"));
  return {.drops_controls = flag(step, "clean_text"),
          .spaces_ideographs =
              flag(config, "tokenize_chinese_chars", flag(step, "handle_chinese_chars")),
          .strips_accents =
              flag(config.contains("strip_accents") ? config : step, "strip_accents", lowercases),
          .lowercases = lowercases};
}

bool has_class(const Json& config, std::string_view start) {
  const Json& name = field(config, "tokenizer_class");
  return name.is_string() && name.get_ref<const std::string&>().starts_with(start);
}

// `encoder_config` is the tokenizer_config.json of one that only encodes.
Normalizer read_normalizer(const Json& stage, const Json* encoder_config) {
  Normalizer normalizer;
  for (const Json* step : steps_of(stage, "normalizers")) {
    const std::string type = text_of(*step, "type");
    if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
      normalizer.emplace_back(NormalForm{type.ends_with('C'), type.starts_with("NFK")});
    } else if (type == "Prepend") {
      normalizer.emplace_back(Prepend{text_of(*step, "prepend")});
    } else if (type == "Replace") {
      normalizer.emplace_back(Replace{read_pattern(*step), text_of(*step, "content")});
    } else if (encoder_config != nullptr && type == "BertNormalizer") {
      const bool overruled = has_class(*encoder_config, "BertTokenizer");
      normalizer.emplace_back(read_bert_cleanup(*step, overruled ? *encoder_config : Json()));
    } else if (encoder_config != nullptr && type == "Lowercase") {
      normalizer.emplace_back(BertCleanup{.lowercases = true});
    } else if (encoder_config != nullptr && type == "Strip") {
      normalizer.emplace_back(StripSpace{flag(*step, "strip_left"), flag(*step, "strip_right")});
    } else if (encoder_config != nullptr && type == "Precompiled") {
      normalizer.emplace_back(CharacterMap(from_base64(text_of(*step, "precompiled_charsmap"))));
    } else {
      fail("the normalizer {} is not supported", type);
    }
  }
  return normalizer;
}

Split::Behavior read_behavior(const Json& step) {
  const std::string name = step.value("behavior", "Isolated");
  if (name == "Isolated") return Split::Behavior::kIsolated;
  if (name == "Removed") return Split::Behavior::kRemoved;
  if (name == "MergedWithPrevious") return Split::Behavior::kMergedWithPrevious;
  if (name == "MergedWithNext") return Split::Behavior::kMergedWithNext;
  if (name == "Contiguous") return Split::Behavior::kContiguous;
  fail("the split behavior {} is not supported", name);
}

MarkSpaces read_metaspace(const Json& step) {
  const std::string marker = text_of(step, "replacement");
  const std::string scheme = step.value("prepend_scheme", "always");
  if (scheme == "never" || !flag(step, "add_prefix_space", true)) {
    return {marker, MarkSpaces::Prefix::kNever};
  }
  if (scheme == "first") return {marker, MarkSpaces::Prefix::kFirst};
  if (scheme == "always") return {marker, MarkSpaces::Prefix::kAlways};
  fail("the prepend_scheme {} is not supported", scheme);
}

Split split_at_white_space() { return {Pattern::regex(R"(\s+)"), Split::Behavior::kRemoved}; }

PreTokenizer read_pre_tokenizer(const Json& stage, const Json* encoder_config) {
  PreTokenizer steps;
  // transformers gives this class that step, whatever the file says.
  if (encoder_config != nullptr && has_class(*encoder_config, "XLMRobertaTokenizer"))
    steps.emplace_back(split_at_white_space());
  for (const Json* step : steps_of(stage, "pretokenizers")) {
    const std::string type = text_of(*step, "type");
    if (type == "Split") {
      steps.emplace_back(Split{read_pattern(*step), read_behavior(*step), flag(*step, "invert")});
    } else if (type == "Digits") {
      const bool individual = flag(*step, "individual_digits");
      steps.emplace_back(Split{Pattern::regex(individual ? R"(\p{N})" : R"(\p{N}+)")});
    } else if (type == "Punctuation") {
      steps.emplace_back(Split{Pattern::regex(kPunctuationMark), read_behavior(*step)});
    } else if (type == "ByteLevel") {
      if (flag(*step, "add_prefix_space")) steps.emplace_back(MarkSpaces{" "});
      if (flag(*step, "use_regex", true)) steps.emplace_back(Split{Pattern::regex(kGpt2Words)});
      steps.emplace_back(SpellBytes{});
    } else if (type == "Metaspace") {
      const MarkSpaces marking = read_metaspace(*step);
      steps.emplace_back(marking);
      if (!flag(*step, "split", true)) continue;
      steps.emplace_back(Split{Pattern::literal(marking.marker), Split::Behavior::kMergedWithNext});
    } else if (encoder_config != nullptr &&
               (type == "WhitespaceSplit" || type == "BertPreTokenizer")) {
      steps.emplace_back(split_at_white_space());
      if (type == "BertPreTokenizer") steps.emplace_back(Split{Pattern::regex(kPunctuationMark)});
    } else {
      fail("the pre-tokenizer {} is not supported", type);
    }
  }
  return steps;
}

std::vector<FramePart> read_template(const Json& step, const char* key, int second_texts) {
  std::vector<FramePart> parts;
  for (const Json& part : step.at(key)) {
    const bool is_text = part.contains("Sequence");
    const Json& piece = part.at(is_text ? "Sequence" : "SpecialToken");
    const std::string name = text_of(piece, "id");
    const int type = piece.contains("type_id") ? to_id(piece["type_id"]) : 0;
    if (is_text) {
      parts.push_back({name == "A" ? FramePart::kFirstText : FramePart::kSecondText, 0, type});
      continue;
    }
    for (const Json& id : step.at("special_tokens").at(name).at("ids"))
      parts.push_back({FramePart::kToken, to_id(id), type});
  }
  if (std::ranges::count(parts, FramePart::kFirstText, &FramePart::kind) != 1 ||
      std::ranges::count(parts, FramePart::kSecondText, &FramePart::kind) != second_texts) {
    fail("TemplateProcessing must use the text exactly once");
  }
  return parts;
}

// BertProcessing and RobertaProcessing are fixed templates.
Frames read_fixed_frames(const Json& step, bool is_bert) {
  const FramePart open{FramePart::kToken, to_id(step.at("cls").at(1))};
  const FramePart close{FramePart::kToken, to_id(step.at("sep").at(1))};
  const int second_type = is_bert ? 1 : 0;
  Frames frames{{open, {FramePart::kFirstText}, close}};
  frames.pair = frames.single;
  if (!is_bert) frames.pair.push_back(close);
  frames.pair.push_back({FramePart::kSecondText, 0, second_type});
  frames.pair.push_back({FramePart::kToken, close.id, second_type});
  return frames;
}

Frames read_frames(const Json& stage, bool encode_only) {
  std::optional<Frames> frames;
  for (const Json* step : steps_of(stage, "processors")) {
    const std::string type = text_of(*step, "type");
    if (type == "ByteLevel") continue;  // it only trims offsets
    Frames outer;
    if (encode_only && (type == "BertProcessing" || type == "RobertaProcessing")) {
      outer = read_fixed_frames(*step, type == "BertProcessing");
    } else if (type == "TemplateProcessing") {
      outer.single = read_template(*step, "single", 0);
      if (encode_only && !field(*step, "pair").empty())
        outer.pair = read_template(*step, "pair", 1);
    } else {
      fail("the post-processor {} is not supported", type);
    }
    if (frames) {
      const auto text = std::ranges::find(outer.single, FramePart::kFirstText, &FramePart::kind);
      outer.single.insert(outer.single.erase(text), frames->single.begin(), frames->single.end());
      outer.pair.clear();
    }
    frames = std::move(outer);
  }
  return frames.value_or(Frames());
}

Decoder read_decoder(const Json& stage) {
  if (stage.is_null()) fail("a tokenizer without a decoder is not supported");
  Decoder decoder;
  bool fused = false;
  for (const Json* step : steps_of(stage, "decoders")) {
    const std::string type = text_of(*step, "type");
    if (type == "Fuse") {
      fused = true;
    } else if (type == "ByteLevel" && !fused) {
      decoder.byte_level = fused = true;
    } else if (type == "ByteFallback" && !fused) {
      decoder.byte_fallback = true;
    } else if (type == "Replace" && !fused) {
      decoder.replacements.emplace_back(Replace{read_pattern(*step), text_of(*step, "content")});
    } else if (type == "Metaspace" && !fused) {
      const MarkSpaces marking = read_metaspace(*step);
      decoder.replacements.emplace_back(Replace{Pattern::literal(marking.marker), " "});
      decoder.strips_leading_space = marking.prefix != MarkSpaces::Prefix::kNever;
    } else if (type == "Strip" && fused && text_of(*step, "content") == " " &&
               step->at("start").get<int>() <= 1 && step->at("stop") == 0) {
      decoder.strips_leading_space = step->at("start") == 1;
    } else {
      fail("the decoder {} is not supported in this form or place", type);
    }
  }
  return decoder;
}

AddedToken read_added_token(const Json& token, TokenId id) {
  const bool special = flag(token, "special");
  return {.id = id,
          .content = text_of(token, "content"),
          .special = special,
          .lstrip = flag(token, "lstrip"),
          .rstrip = flag(token, "rstrip"),
          .single_word = flag(token, "single_word"),
          .normalized = flag(token, "normalized", !special)};
}

Definition read_tokenizer_json(const std::string& text, const Json* encoder_config) {
  const bool encode_only = encoder_config != nullptr;
  LargeTables tables;
  const auto take = [&](int depth, Json::parse_event_t event, Json& value) {
    return tables.take(depth, event, value);
  };
  const Json file = Json::parse(text, take);
  Definition definition{
      .model = read_model(file.at("model"), std::move(tables), encode_only),
      .normalizer = read_normalizer(field(file, "normalizer"), encoder_config),
      .pre_tokenizer = read_pre_tokenizer(field(file, "pre_tokenizer"), encoder_config),
      .frames = read_frames(field(file, "post_processor"), encode_only),
      .decoder = encode_only ? Decoder() : read_decoder(field(file, "decoder"))};
  for (const Json& token : field(file, "added_tokens")) {
    definition.added_tokens.push_back(read_added_token(token, to_id(token.at("id"))));
  }
  return definition;
}

// A token is given as its spelling, or as an object with a "content".
std::optional<std::string> spelling_of(const Json& token) {
  const Json& spelling = token.is_object() ? field(token, "content") : token;
  if (!spelling.is_string()) return std::nullopt;
  return spelling.get<std::string>();
}

// Adds what transformers adds on top of tokenizer.json. Names that are already taken stay.
void apply_config(const Json& config, Definition& definition) {
  std::set<std::string> added;
  for (const AddedToken& token : definition.added_tokens) added.insert(token.content);
  for (const auto& entry : field(config, "added_tokens_decoder").items()) {
    if (!added.insert(text_of(entry.value(), "content")).second) continue;
    const TokenId id = to_id(Json::parse(entry.key()));
    definition.added_tokens.push_back(read_added_token(entry.value(), id));
  }

  const auto declare_special = [&](const std::string& name, const Json& token) {
    const std::optional<std::string> spelling = spelling_of(token);
    if (!spelling) return;
    if (name.ends_with("_token")) definition.named_tokens.emplace(name, *spelling);
    const std::optional<TokenId> id = definition.vocabulary().find(*spelling);
    if (id && added.insert(*spelling).second) {
      definition.added_tokens.push_back({.id = *id, .content = *spelling, .special = true});
    }
  };
  for (const auto& entry : config.items()) {
    if (entry.key().ends_with("_token")) declare_special(entry.key(), entry.value());
  }
  for (const char* list : {"additional_special_tokens", "extra_special_tokens"}) {
    for (const auto& entry : field(config, list).items())
      declare_special(entry.key(), entry.value());
  }
}

// Runs `read`, and names the file in whatever goes wrong.
template <typename Read>
auto reading(const Document& document, const Read& read) {
  try {
    return read();
  } catch (const Json::exception& error) {
    fail("{} is malformed: {}. Correct it, or download it again", document.origin, error.what());
  } catch (const Error& error) {
    fail("{}: {}. Correct it, or use another model", document.origin, error.what());
  }
}

Definition read_main_file(const Checkpoint& checkpoint, bool encode_only) {
  const auto read_config = [&] {
    const std::optional<Document> config = checkpoint.document("tokenizer_config.json");
    return config ? config->json() : Json::object();
  };
  if (const auto file = checkpoint.document("tokenizer.json")) {
    const Json config = encode_only ? read_config() : Json();
    return reading(
        *file, [&] { return read_tokenizer_json(file->text, encode_only ? &config : nullptr); });
  }
  if (const auto file = checkpoint.document("tekken.json"))
    return reading(*file, [&] { return read_tekken(file->text); });
  if (const auto file = checkpoint.document("tiktoken.model")) {
    const Json config = read_config();
    return reading(*file, [&] { return read_tiktoken(file->text, config); });
  }
  fail(
      "{} has no tokenizer.json. Load the tokenizer with transformers and call "
      "save_pretrained() to write one.",
      checkpoint.path().string());
}

}  // namespace

Definition read_definition(const Checkpoint& checkpoint,
                           const std::optional<EncodeOnly>& encode_only) {
  Definition definition = read_main_file(checkpoint, encode_only.has_value());
  if (encode_only && encode_only->lowercase)
    definition.normalizer.emplace(definition.normalizer.begin(), BertCleanup{.lowercases = true});
  for (const char* name : {"tokenizer_config.json", "special_tokens_map.json"}) {
    const std::optional<Document> document = checkpoint.document(name);
    if (!document) continue;
    const Json config = document->json();
    reading(*document, [&] { apply_config(config, definition); });
  }
  return definition;
}

}  // namespace tandem::bpe
