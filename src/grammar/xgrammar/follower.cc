#include "grammar/xgrammar/follower.h"

#include <xgrammar/matcher.h>

#include "base/numbers.h"
#include "grammar/thinking_budget.h"
#include "grammar/xgrammar/interruption.h"
#include "text/utf8.h"

namespace tandem {
namespace {

// SentencePiece would put a space before it, so it is encoded behind a line break.
std::vector<TokenId> encode_mid_text(const Tokenizer& tokenizer, const std::string& text) {
  std::vector<TokenId> tokens =
      tokenizer.encode_filtered(tokenizer.strips_leading_space() ? "\n" + text : text,
                                [](const AddedToken& token, std::size_t, std::size_t) {
                                  return !token.special || is_reply_marker(token.content);
                                });
  std::size_t bytes = 0;
  auto first = tokens.end();
  while (first != tokens.begin() && bytes < text.size())
    bytes += tokenizer.token_bytes(*--first).size();
  tokens.erase(tokens.begin(), first);
  return tokens;
}

// The start of a character that the bytes end in. Nothing if they are no UTF-8.
std::optional<std::string_view> unfinished_end(std::string_view bytes) {
  while (!bytes.empty()) {
    const Utf8Character first = first_character(bytes);
    if (first.status == Utf8Character::Status::kInvalid) return std::nullopt;
    if (first.status == Utf8Character::Status::kTruncated) break;
    bytes.remove_prefix(first.size);
  }
  return bytes;
}

class Follower final : public Constraint {
 public:
  Follower(const Rules& rules, const xgrammar::CompiledGrammar* grammar,
           std::span<const TokenId> fragments, const Tokenizer& tokenizer, int vocab_size,
           std::span<const TokenId> stop_tokens)
      : tokenizer_(tokenizer),
        stop_tokens_(stop_tokens.begin(), stop_tokens.end()),
        words_(divide_up(vocab_size, TokenMask::kWordTokens)),
        last_word_bits_(~0U >> (std::ssize(words_) * TokenMask::kWordTokens - vocab_size)),
        fragments_(fragments.begin(), fragments.end()) {
    if (grammar != nullptr) matcher_.emplace(*grammar, stop_tokens_);
    if (rules.thinking_budget) {
      budget_.emplace(rules.thinking, rules.reasoning_tags, *rules.thinking_budget,
                      encode_mid_text(tokenizer, rules.reasoning_tags.closing()));
    }
  }

  std::optional<TokenMask> allowed() override {
    if (matcher_) attempt([&] { fill_words(); });
    if (broken_) return std::nullopt;
    const TokenMask mask = matcher_ ? TokenMask{words_} : TokenMask{};
    // The grammar may have to finish a character first.
    const auto due = budget_ ? budget_->due() : std::nullopt;
    if (!due || !mask.allows(*due)) return mask;
    std::ranges::fill(words_, 0);
    word_of(*due) = bit_of(*due);
    return TokenMask{words_};
  }

  void accept(TokenId token) override {
    if (matcher_) attempt([&] { broken_ |= !matcher_->AcceptToken(token); });
    const std::string bytes = unfinished_ + std::string(tokenizer_.token_bytes(token));
    unfinished_ = unfinished_end(bytes).value_or("");
    if (budget_) budget_->accept(token, tokenizer_.token_bytes(token));
  }

  std::span<const TokenId> jump_forward() override {
    ahead_.clear();
    if (!matcher_) return {};
    attempt([&] {
      const std::string text = matcher_->FindJumpForwardString();
      // It can start or end inside a character.
      if (!text.empty() && to_valid_utf8(text) == text) ahead_ = encode_mid_text(tokenizer_, text);
    });
    return ahead_;
  }

  void interrupt() override { interrupted_ = true; }

 private:
  void attempt(const auto& body) {
    const Interruptible interruptible(interrupted_);
    try {
      if (!broken_) body();
    } catch (const std::exception&) {
      broken_ = true;
    }
  }

  std::uint32_t& word_of(TokenId token) { return words_[token / TokenMask::kWordTokens]; }
  static std::uint32_t bit_of(TokenId token) { return 1U << token % TokenMask::kWordTokens; }

  void fill_words() {
    std::int64_t size = std::ssize(words_);
    DLTensor tensor{words_.data(), {kDLCPU, 0}, 1, xgrammar::GetBitmaskDLType(), &size};
    matcher_->FillNextTokenBitmask(&tensor);
    words_.back() &= last_word_bits_;
    // XGrammar counts a surrogate or an overlong form as one character, but replies show several.
    for (const TokenId token : fragments_) {
      if ((word_of(token) & bit_of(token)) != 0 &&
          !unfinished_end(unfinished_ + std::string(tokenizer_.token_bytes(token))))
        word_of(token) &= ~bit_of(token);
    }
    // A stop token that is ordinary text would end the output in mid-grammar.
    if (!matcher_->IsCompleted()) {
      for (const TokenId token : stop_tokens_) word_of(token) &= ~bit_of(token);
    }
    broken_ = std::ranges::all_of(words_, [](std::uint32_t word) { return word == 0; });
  }

  const Tokenizer& tokenizer_;
  std::vector<TokenId> stop_tokens_;
  std::vector<std::uint32_t> words_;
  std::uint32_t last_word_bits_;
  std::optional<xgrammar::GrammarMatcher> matcher_;
  std::optional<ThinkingBudget> budget_;
  std::vector<TokenId> fragments_;
  std::string unfinished_;
  std::vector<TokenId> ahead_;
  bool broken_ = false;
  std::atomic<bool> interrupted_ = false;
};

}  // namespace

std::vector<TokenId> find_fragments(const Tokenizer& tokenizer, int vocab_size) {
  std::vector<TokenId> fragments;
  for (TokenId token = 0; token < std::min(tokenizer.vocab_size(), vocab_size); ++token) {
    if (!unfinished_end(tokenizer.token_bytes(token))) fragments.push_back(token);
  }
  return fragments;
}

std::unique_ptr<Constraint> follow_rules(const Rules& rules,
                                         const xgrammar::CompiledGrammar* grammar,
                                         std::span<const TokenId> fragments,
                                         const Tokenizer& tokenizer, int vocab_size,
                                         std::span<const TokenId> stop_tokens) {
  return std::make_unique<Follower>(rules, grammar, fragments, tokenizer, vocab_size, stop_tokens);
}

}  // namespace tandem
