#include "text/bpe/vocabulary.h"

#include <bit>
#include <functional>
#include <utility>

namespace tandem::bpe {

Vocabulary::Vocabulary(StringList spellings, std::vector<TokenId> ids)
    : spellings_(std::move(spellings)),
      ids_(std::move(ids)),
      slots_(std::bit_ceil(2 * ids_.size() + 1), kEmpty) {
  for (std::uint32_t i = 0; i < ids_.size(); ++i) slots_[slot_of(spellings_[i])] = i;
}

std::size_t Vocabulary::slot_of(std::string_view spelling) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = std::hash<std::string_view>{}(spelling)&mask;
  while (slots_[slot] != kEmpty && spellings_[slots_[slot]] != spelling) slot = (slot + 1) & mask;
  return slot;
}

std::optional<TokenId> Vocabulary::find(std::string_view spelling) const {
  const std::uint32_t index = slots_[slot_of(spelling)];
  if (index == kEmpty) return std::nullopt;
  return ids_[index];
}

std::vector<std::string_view> Vocabulary::spellings_by_id() const {
  std::vector<std::string_view> result;
  for (std::size_t i = 0; i < ids_.size(); ++i) {
    if (std::cmp_greater_equal(ids_[i], result.size())) result.resize(ids_[i] + 1);
    result[ids_[i]] = spellings_[i];
  }
  return result;
}

}  // namespace tandem::bpe
