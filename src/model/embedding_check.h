#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/stored_tensor.h"
#include "base/token.h"

namespace tandem {

// Finds NaN and infinity in an embedding. Other weights are checked as they are packed, but this
// table stays in its file, so each row is checked when a prompt first names it.
class EmbeddingCheck {
 public:
  explicit EmbeddingCheck(const StoredTensor& table)
      : table_(table), sound_(table.rows), row_(table.columns) {}

  // The first of `tokens` whose row is not finite.
  std::optional<TokenId> find_broken(std::span<const TokenId> tokens);

 private:
  StoredTensor table_;
  std::vector<bool> sound_;
  std::vector<float> row_;
};

}  // namespace tandem
