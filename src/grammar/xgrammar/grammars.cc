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

}  // namespace

class Grammars::Cache {
 public:
  Cache(LazyTokenizer tokenizer, int vocab_size)
      : tokenizer_(std::move(tokenizer)), vocab_size_(vocab_size) {}

  std::unique_ptr<Constraint> constrain(const Rules& rules, std::span<const TokenId> stop_tokens) {
    const Tokenizer& tokenizer = tokenizer_.get();
    if (rules.grammar.empty())
      return follow_rules(rules, nullptr, {}, tokenizer, vocab_size_, stop_tokens);
    std::call_once(described_, [&] {
      tokens_ = describe_tokens(tokenizer, vocab_size_);
      fragments_ = find_fragments(tokenizer, vocab_size_);
    });
    const xgrammar::CompiledGrammar grammar = find(rules).get();
    return follow_rules(rules, &grammar, fragments_, tokenizer, vocab_size_, stop_tokens);
  }

  bool has_compiled(const Rules& rules) {
    const std::scoped_lock lock(mutex_);
    const auto known = entry_of(rules);
    return known != entries_.end() && known->is_compiled();
  }

  int vocab_size() const { return vocab_size_; }

  std::atomic<int> compilations = 0;

 private:
  using Compilation = std::shared_future<xgrammar::CompiledGrammar>;

  struct Entry {
    std::string text;
    Thinking thinking;
    ReasoningTags reasoning_tags;
    Compilation grammar;

    bool is_compiled() const {
      return grammar.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    }
    // They grow as outputs get to new places in it.
    std::size_t bytes() const {
      try {
        return 2 * text.size() + (is_compiled() ? grammar.get().MemorySizeBytes() : 0);
      } catch (const std::exception&) {
        return 2 * text.size();
      }
    }
  };

  std::list<Entry>::iterator entry_of(const Rules& rules) {
    return std::ranges::find_if(entries_, [&](const Entry& entry) {
      return entry.thinking == rules.thinking && entry.reasoning_tags == rules.reasoning_tags &&
             entry.text == rules.grammar;
    });
  }

  // The first to ask for the result compiles it, and any others wait for that.
  Compilation find(const Rules& rules) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = entry_of(rules);
        known != entries_.end() && known->bytes() <= kMostBytes) {
      entries_.splice(entries_.begin(), entries_, known);
      return known->grammar;
    }
    make_room();
    const auto compile = [this, rules] {
      ++compilations;
      // One thread, no cache of its own, and masks at their first use: most are never needed.
      return xgrammar::GrammarCompiler(tokens_.value(), 1, false, -1, true)
          .CompileGrammar(parse_grammar(rules));
    };
    entries_.push_front({rules.grammar, rules.thinking, rules.reasoning_tags,
                         std::async(std::launch::deferred, compile).share()});
    return entries_.front().grammar;
  }

  void make_room() {
    std::size_t bytes = 0;
    std::size_t count = 0;
    std::erase_if(entries_, [&](const Entry& entry) {
      return (bytes += entry.bytes()) > kMostBytes || ++count >= kMostEntries;
    });
  }

  LazyTokenizer tokenizer_;
  int vocab_size_;
  std::once_flag described_;
  std::optional<xgrammar::TokenizerInfo> tokens_;
  std::vector<TokenId> fragments_;
  std::mutex mutex_;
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

bool Grammars::has_compiled(const Rules& rules) const { return cache_->has_compiled(rules); }

int Grammars::vocab_size() const { return cache_->vocab_size(); }

int Grammars::compilations() const { return cache_->compilations; }

}  // namespace tandem
