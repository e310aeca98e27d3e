#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "text/bpe/normalizer.h"
#include "text/tokenizer.h"

namespace tandem::bpe {

// Finds where each of a text's tokens came from, by matching their bytes against the normalized
// text in order. Spans hold whole characters. A token that the text does not spell, such as an
// added BOS, gets an empty one.
std::vector<TextSpan> find_token_spans(std::string_view text, const Normalizer& normalizer,
                                       std::span<const std::string_view> token_bytes);

}  // namespace tandem::bpe
