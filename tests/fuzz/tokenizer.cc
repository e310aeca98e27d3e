// The input is a text, which a zero byte and a tokenizer.json may follow.

#include "text/tokenizer.h"

#include "fuzz/target.h"
#include "support/scratch_folder.h"
#include "text/detokenizer.h"
#include "text/utf8.h"

namespace tandem {
namespace {

void use(const Tokenizer& tokenizer, std::string_view text) {
  const std::vector<TokenId> tokens = tokenizer.encode(text, true);
  for (const TokenId token : tokens) require(token >= 0 && token < tokenizer.vocab_size());
  require(is_valid_utf8(detokenize(tokenizer, tokens, {})));
  for (const auto [begin, end] : tokenizer.locate(text, tokens)) {
    require(begin <= end && end <= text.size() && is_valid_utf8(text.substr(begin, end - begin)));
  }
}

}  // namespace

void fuzz(std::string_view input) {
  static const ScratchFolder folder;
  static const Tokenizer usual(Checkpoint(TANDEM_FIXTURES "/models/llama"));
  const std::size_t end = input.find('\0');
  if (end == std::string_view::npos) return use(usual, input);
  folder.write("tokenizer.json", input.substr(end + 1));
  use(Tokenizer(Checkpoint(folder.path())), input.substr(0, end));
}

}  // namespace tandem
