#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "text/bpe/decoder.h"
#include "text/bpe/model.h"
#include "text/bpe/normalizer.h"
#include "text/bpe/pre_tokenizer.h"
#include "text/encoder/unigram.h"
#include "text/encoder/word_piece.h"
#include "text/tokenizer.h"

namespace tandem::bpe {

// What the post-processor makes of a text, and of two.
struct Frames {
  std::vector<FramePart> single{{FramePart::kFirstText}};
  std::vector<FramePart> pair;
};

using AnyModel = std::variant<Model, WordPiece, Unigram>;

// Everything that a checkpoint says about its tokenizer.
struct Definition {
  AnyModel model;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  Frames frames;
  Decoder decoder;
  std::vector<AddedToken> added_tokens;
  std::map<std::string, std::string> named_tokens;
  std::string tekken_version;

  const Vocabulary& vocabulary() const {
    return std::visit([](const auto& each) -> const Vocabulary& { return each.vocabulary(); },
                      model);
  }
};

Definition read_definition(const Checkpoint& checkpoint,
                           const std::optional<EncodeOnly>& encode_only);

}  // namespace tandem::bpe
