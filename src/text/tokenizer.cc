#include "text/tokenizer.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/bpe/added_token_finder.h"
#include "text/bpe/definition.h"
#include "text/bpe/token_spans.h"
#include "text/utf8.h"

namespace tandem {
namespace {

// Keeps offsets within 32 bits, however much normalizing adds.
constexpr std::size_t kMaxTextBytes = 64 << 20;

}  // namespace

struct Tokenizer::Impl {
  class Encoding;

  bpe::Definition definition;
  bpe::AddedTokenFinder raw_tokens;
  bpe::AddedTokenFinder normalized_tokens;
  bpe::StringList bytes;      // by id
  std::vector<bool> special;  // by id

  Impl(const Checkpoint& checkpoint, const std::optional<EncodeOnly>& encode_only)
      : definition(bpe::read_definition(checkpoint, encode_only)) {
    std::vector<std::string_view> spellings = definition.vocabulary().spellings_by_id();
    for (const AddedToken& token : definition.added_tokens) {
      spellings.resize(std::max<std::size_t>(spellings.size(), token.id + 1));
    }
    for (const auto& parts : {definition.frames.single, definition.frames.pair}) {
      if (std::ranges::any_of(
              parts, [&](const FramePart& part) { return part.id >= std::ssize(spellings); })) {
        fail(
            "tokenizer.json: the post-processor adds an id that is no token. Correct it, or "
            "download it again");
      }
    }
    std::vector<bool> added(spellings.size());
    special.resize(spellings.size());
    for (const AddedToken& token : definition.added_tokens) {
      spellings[token.id] = token.content;
      added[token.id] = true;
      special[token.id] = token.special;
      if (token.normalized) {
        normalized_tokens.add(normalize(definition.normalizer, token.content, false).text, token);
      } else {
        raw_tokens.add(token.content, token);
      }
    }
    for (std::size_t id = 0; id < spellings.size(); ++id) {
      bytes.push_back(encode_only ? std::string()
                                  : definition.decoder.bytes_of(spellings[id], added[id]));
    }
  }

  bool has(TokenId id) const { return id >= 0 && std::cmp_less(id, bytes.size()); }

  std::optional<TokenId> named_id(const std::string& name) const {
    const auto named = definition.named_tokens.find(name);
    if (named == definition.named_tokens.end()) return std::nullopt;
    const auto token =
        std::ranges::find(definition.added_tokens, named->second, &AddedToken::content);
    if (token == definition.added_tokens.end()) return std::nullopt;
    return token->id;
  }
};

// One text's way through the stages: raw added tokens, the normalizer, normalized added tokens,
// the pre-tokenizer and the model.
class Tokenizer::Impl::Encoding {
 public:
  Encoding(const Impl& tokenizer, const AddedTokenFilter& filter, std::vector<TokenId>& tokens)
      : tokenizer_(tokenizer),
        filter_(filter),
        tokens_(tokens),
        banned_(filter ? tokenizer.special : std::vector<bool>()) {
    if (const auto* model = std::get_if<bpe::Model>(&tokenizer.definition.model))
      merger_.emplace(*model, banned_);
  }

  void add_text(std::string_view text) {
    if (text.size() > kMaxTextBytes) fail("the text is longer than {} bytes", kMaxTextBytes);
    if (!is_valid_utf8(text)) fail("the text is not valid UTF-8");
    const auto allow = [&](const AddedToken& token, std::size_t begin, std::size_t end) {
      return !filter_ || ask_filter(token, begin, end);
    };
    const auto visit = [&](const AddedToken* token, std::size_t begin, std::size_t end) {
      if (token != nullptr) {
        tokens_.push_back(token->id);
      } else {
        add_segment(text.substr(begin, end - begin), begin);
      }
    };
    tokenizer_.raw_tokens.split(text, allow, visit);
  }

 private:
  bool ask_filter(const AddedToken& token, std::size_t begin, std::size_t end) {
    if (filter_(token, begin, end)) return true;
    // The model's own merges must not put the token together again.
    banned_[token.id] = true;
    return false;
  }

  void add_segment(std::string_view segment, std::size_t offset) {
    const bool track_sources = filter_ && !tokenizer_.normalized_tokens.empty();
    const bpe::NormalizedText normal =
        normalize(tokenizer_.definition.normalizer, segment, track_sources);
    const auto allow = [&](const AddedToken& token, std::size_t begin, std::size_t end) {
      return !filter_ || ask_filter(token, offset + normal.sources[begin].begin,
                                    offset + normal.sources[end - 1].end);
    };
    const auto visit = [&](const AddedToken* token, std::size_t begin, std::size_t end) {
      if (token != nullptr) {
        tokens_.push_back(token->id);
        return;
      }
      const bpe::Piece piece{.text = std::string_view(normal.text).substr(begin, end - begin),
                             .starts_input = offset + begin == 0};
      pre_tokenize(tokenizer_.definition.pre_tokenizer, piece,
                   [&](std::string_view word) { add_word(word); });
    };
    tokenizer_.normalized_tokens.split(normal.text, allow, visit);
  }

  void add_word(std::string_view word) {
    if (merger_) return merger_->encode(word, tokens_);
    const bpe::AnyModel& model = tokenizer_.definition.model;
    if (const auto* pieces = std::get_if<WordPiece>(&model)) return pieces->encode(word, tokens_);
    std::get<Unigram>(model).encode(word, tokens_);
  }

  const Impl& tokenizer_;
  const AddedTokenFilter& filter_;
  std::vector<TokenId>& tokens_;
  std::vector<bool> banned_;
  std::optional<bpe::WordEncoder> merger_;
};

Tokenizer::Tokenizer(const Checkpoint& checkpoint, std::optional<EncodeOnly> encode_only)
    : impl_(std::make_unique<const Impl>(checkpoint, encode_only)) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<TokenId> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  std::vector<TokenId> tokens = encode_filtered(text, nullptr);
  if (!add_special_tokens) return tokens;
  std::vector<TokenId> framed;
  for (const FramePart& part : frame()) {
    if (part.kind == FramePart::kToken) {
      framed.push_back(part.id);
    } else {
      framed.insert(framed.end(), tokens.begin(), tokens.end());
    }
  }
  return framed;
}

std::span<const FramePart> Tokenizer::frame() const { return impl_->definition.frames.single; }
std::span<const FramePart> Tokenizer::pair_frame() const { return impl_->definition.frames.pair; }

std::vector<TokenId> Tokenizer::encode_filtered(std::string_view text,
                                                const AddedTokenFilter& filter) const {
  std::vector<TokenId> tokens;
  Impl::Encoding(*impl_, filter, tokens).add_text(text);
  return tokens;
}

std::vector<TextSpan> Tokenizer::locate(std::string_view text,
                                        std::span<const TokenId> tokens) const {
  std::vector<std::string_view> bytes(tokens.size());
  std::ranges::transform(tokens, bytes.begin(), [&](TokenId id) { return token_bytes(id); });
  return find_token_spans(text, impl_->definition.normalizer, bytes);
}

std::string_view Tokenizer::token_bytes(TokenId id) const {
  return impl_->has(id) ? impl_->bytes[id] : std::string_view();
}

bool Tokenizer::is_special(TokenId id) const { return impl_->has(id) && impl_->special[id]; }

int Tokenizer::vocab_size() const { return static_cast<int>(impl_->bytes.size()); }

bool Tokenizer::strips_leading_space() const {
  return impl_->definition.decoder.strips_leading_space;
}

std::optional<TokenId> Tokenizer::bos_id() const { return impl_->named_id("bos_token"); }
std::optional<TokenId> Tokenizer::eos_id() const { return impl_->named_id("eos_token"); }

const std::map<std::string, std::string>& Tokenizer::named_tokens() const {
  return impl_->definition.named_tokens;
}

std::span<const AddedToken> Tokenizer::added_tokens() const {
  return impl_->definition.added_tokens;
}

const std::string& Tokenizer::tekken_version() const { return impl_->definition.tekken_version; }

}  // namespace tandem
