#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/bpe/string_list.h"

namespace tandem::bpe {

// Finds tokens by their spelling.
class Vocabulary {
 public:
  // `ids[i]` is the id of `spellings[i]`.
  Vocabulary(StringList spellings, std::vector<TokenId> ids);

  std::optional<TokenId> find(std::string_view spelling) const;
  // Indexed by id; empty where an id is unused. The views live as long as this object stays put.
  std::vector<std::string_view> spellings_by_id() const;

 private:
  static constexpr std::uint32_t kEmpty = UINT32_MAX;

  // The slot that holds `spelling`, or else the empty one where it belongs.
  std::size_t slot_of(std::string_view spelling) const;

  StringList spellings_;
  std::vector<TokenId> ids_;
  std::vector<std::uint32_t> slots_;  // indices of spellings, by open addressing
};

}  // namespace tandem::bpe
