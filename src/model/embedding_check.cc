#include "model/embedding_check.h"

#include "ops/stored_values.h"

namespace tandem {

std::optional<TokenId> EmbeddingCheck::find_broken(std::span<const TokenId> tokens) {
  for (const TokenId token : tokens) {
    if (sound_[token]) continue;
    if (!fetch_row(table_, token, row_)) refuse_cut_short(table_);
    if (!all_finite(row_)) return token;
    sound_[token] = true;
  }
  return std::nullopt;
}

}  // namespace tandem
