#pragma once

#include <map>
#include <string>
#include <vector>

#include "text/bpe/decoder.h"
#include "text/bpe/model.h"
#include "text/bpe/normalizer.h"
#include "text/bpe/pre_tokenizer.h"
#include "text/tokenizer.h"

namespace tandem::bpe {

// What the post-processor puts around a text.
struct Frame {
  std::vector<TokenId> before;
  std::vector<TokenId> after;
};

// Everything that a checkpoint says about its tokenizer.
struct Definition {
  Model model;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  Frame frame;
  Decoder decoder;
  std::vector<AddedToken> added_tokens;
  std::map<std::string, std::string> named_tokens;
};

Definition read_definition(const Checkpoint& checkpoint);

}  // namespace tandem::bpe
