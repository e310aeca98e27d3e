#pragma once

#include <filesystem>
#include <optional>

#include "ops/formats.h"

namespace tandem {

// What the user asked for.
struct DraftOptions {
  bool enabled = true;
  int fixed_tokens = 0;  // to draft for each sequence and step; 0 goes by measurement
  int width = 4;         // the most branches at one token
  std::optional<std::filesystem::path> drafter;
  std::optional<int> vocabulary;  // a learned drafter guesses among this many of the first tokens
  std::optional<Precision> precision;  // of a draft model
  // No flag sets these two.
  bool ngram = true;
  std::optional<int> max_rows;
};

}  // namespace tandem
