#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/bpe/pattern.h"

namespace tandem::bpe {

// Cuts the text at a pattern's matches.
struct Split {
  enum class Behavior { kRemoved, kIsolated, kMergedWithPrevious, kMergedWithNext, kContiguous };

  Pattern pattern;
  Behavior behavior = Behavior::kIsolated;
  bool invert = false;
};

// Writes spaces as `marker`, and may put one before a piece that has none.
struct MarkSpaces {
  enum class Prefix { kNever, kFirst, kAlways };

  std::string marker;
  Prefix prefix = Prefix::kAlways;
};

// Spells each byte as a letter of the byte-level alphabet.
struct SpellBytes {};

// The pre-tokenizers of tokenizer.json are all sequences of these three.
using PreTokenizerStep = std::variant<Split, MarkSpaces, SpellBytes>;
using PreTokenizer = std::vector<PreTokenizerStep>;

struct Piece {
  std::string_view text;
  bool starts_input = false;
};

// Hands each word of `piece` to `emit`, in order.
void pre_tokenize(std::span<const PreTokenizerStep> steps, Piece piece,
                  const std::function<void(std::string_view word)>& emit);

}  // namespace tandem::bpe
