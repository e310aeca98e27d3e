#include <atomic>
#include <future>
#include <list>
#include <mutex>

#include "base/error.h"
#include "grammar/xgrammar/follower.h"
#include "grammar/xgrammar/parsing.h"
#include "text/reply/call_format.h"

namespace tandem {
namespace {

constexpr std::size_t kMostEntries = 256;
constexpr std::size_t kMostBytes = 256 << 20;

// A token without text is one that no grammar allows, unless it ends the output.
xgrammar::TokenizerInfo describe_tokens(const Tokenizer& tokenizer, int vocab_size) {
  std::vector<std::string> texts(std::min(tokenizer.vocab_size(), vocab_size));
  for (TokenId token = 0; token < std::ssize(texts); ++token) {
    const std::string_view bytes = tokenizer.token_bytes(token);
    if (!tokenizer.is_special(token) || is_reply_marker(bytes)) texts[token] = bytes;
  }
  return {texts, xgrammar::VocabType::RAW, vocab_size, std::vector<TokenId>()};
}

std::string key_of(const Rules& rules) {
  std::string key = std::to_string(static_cast<int>(rules.thinking));
  for (const auto& [kind, text] : rules.grammars) {
    key += fmt::format(" {} {} {}", static_cast<int>(kind), text.size(), text);
  }
  return key;
}

}  // namespace

class Grammars::Cache {
 public:
  Cache(LazyTokenizer tokenizer, int vocab_size)
      : tokenizer_(std::move(tokenizer)), vocab_size_(vocab_size) {}

  std::unique_ptr<Constraint> constrain(const Rules& rules, std::span<const TokenId> stop_tokens) {
    const Tokenizer& tokenizer = tokenizer_.get();
    if (rules.grammars.empty())
      return follow_rules(rules, nullptr, tokenizer, vocab_size_, stop_tokens);
    describe(tokenizer);
    const xgrammar::CompiledGrammar grammar = find(rules).get();
    return follow_rules(rules, &grammar, tokenizer, vocab_size_, stop_tokens);
  }

  std::atomic<int> compilations = 0;

 private:
  using Compilation = std::shared_future<xgrammar::CompiledGrammar>;

  struct Entry {
    std::string key;
    Compilation grammar;
    std::shared_ptr<std::atomic<std::size_t>> bytes;
  };

  void describe(const Tokenizer& tokenizer) {
    const std::scoped_lock lock(mutex_);
    if (!tokens_) tokens_ = describe_tokens(tokenizer, vocab_size_);
  }

  // The first to ask for the result compiles it, and any others wait for that.
  Compilation find(const Rules& rules) {
    std::string key = key_of(rules);
    const std::scoped_lock lock(mutex_);
    if (const auto known = std::ranges::find(entries_, key, &Entry::key); known != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, known);
      return known->grammar;
    }
    make_room();
    const auto bytes = std::make_shared<std::atomic<std::size_t>>(2 * key.size());
    const auto compile = [this, rules, bytes] {
      ++compilations;
      // Its own cache would take the grammar through EBNF, which garbles some letters.
      const auto grammar =
          xgrammar::GrammarCompiler(*tokens_, 1, false).CompileGrammar(parse_grammar(rules));
      *bytes += grammar.MemorySizeBytes();
      return grammar;
    };
    return entries_
        .emplace_front(std::move(key), std::async(std::launch::deferred, compile).share(), bytes)
        .grammar;
  }

  void make_room() {
    std::size_t bytes = 0;
    std::size_t count = 0;
    std::erase_if(entries_, [&](const Entry& entry) {
      return (bytes += *entry.bytes) > kMostBytes || ++count >= kMostEntries;
    });
  }

  LazyTokenizer tokenizer_;
  int vocab_size_;
  std::mutex mutex_;
  std::optional<xgrammar::TokenizerInfo> tokens_;
  std::list<Entry> entries_;  // the one that was used last first
};

Grammars::Grammars(LazyTokenizer tokenizer, int vocab_size)
    : cache_(std::make_unique<Cache>(std::move(tokenizer), vocab_size)) {}

Grammars::~Grammars() = default;

std::unique_ptr<Constraint> Grammars::constrain(const Rules& rules,
                                                std::span<const TokenId> stop_tokens) {
  try {
    return cache_->constrain(rules, stop_tokens);
  } catch (const std::exception& error) {
    fail("the grammar cannot be compiled: {}", error.what());
  }
}

int Grammars::compilations() const { return cache_->compilations; }

}  // namespace tandem
