#pragma once

#include <memory>
#include <optional>
#include <span>

#include "grammar/rules.h"
#include "grammar/token_mask.h"
#include "text/lazy_tokenizer.h"

namespace tandem {

// One output's state under its Rules. It is shown only the tokens that are kept, so a rejected
// draft leaves nothing to roll back. None of its functions throws.
class Constraint {
 public:
  virtual ~Constraint() = default;

  // Nothing if no token can follow. Valid until the next call. It can be slow, most of all the
  // first time that any output gets to a place in the grammar.
  virtual std::optional<TokenMask> allowed() = 0;
  // A token that was allowed, and is no stop token.
  virtual void accept(TokenId token) = 0;
  // The usual tokens of the text that has to come next. The model may still spell it otherwise.
  virtual std::span<const TokenId> jump_forward() = 0;
  // Any thread may call it. A call that is under way soon returns, and no token can follow.
  virtual void interrupt() = 0;
};

// Compiles grammars for one model, and keeps those that were used last. Any thread may call it.
class Grammars {
 public:
  // It asks for the tokenizer only once a request has rules.
  Grammars(LazyTokenizer tokenizer, int vocab_size);
  ~Grammars();

  // It can take a second, and throws an Error. The result must not outlive this object.
  std::unique_ptr<Constraint> constrain(const Rules& rules, std::span<const TokenId> stop_tokens);
  bool has_compiled(const Rules& rules) const;
  int compilations() const;
  int vocab_size() const;

 private:
  class Cache;
  std::unique_ptr<Cache> cache_;
};

}  // namespace tandem
