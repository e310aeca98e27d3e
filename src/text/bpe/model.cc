#include "text/bpe/model.h"

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "text/bpe/byte_alphabet.h"
#include "text/utf8.h"

namespace tandem::bpe {

Model::Model(Vocabulary vocabulary, const StringList& merges, std::span<const std::uint32_t> ranks,
             const ModelOptions& options)
    : vocabulary_(std::move(vocabulary)),
      merges_(std::bit_ceil(merges.size() * 3 / 4 + 2)),  // at most two thirds full
      fuse_unknown_(options.fuse_unk),
      ignore_merges_(options.ignore_merges) {
  const auto id_of = [&](std::string_view spelling) {
    const std::optional<TokenId> id = vocabulary_.find(spelling);
    if (!id) fail("the model needs the token `{}`, which its vocabulary lacks", spelling);
    return *id;
  };
  std::string joined;
  if (!ranks.empty() && ranks.size() != merges.size() / 2) fail("each merge must have a rank");
  for (std::uint32_t index = 0; index < merges.size() / 2; ++index) {
    const std::string_view left = merges[2 * index];
    const std::string_view right = merges[2 * index + 1];
    joined.assign(left).append(right);
    const Merge merge{id_of(left), id_of(right), id_of(joined),
                      ranks.empty() ? index : ranks[index]};
    merges_[slot_of(merge.left, merge.right)] = merge;
  }
  if (options.unk_token) unknown_ = id_of(*options.unk_token);
  if (options.byte_fallback) {
    for (int byte = 0; byte < 256; ++byte) byte_tokens_[byte] = vocabulary_.find(byte_token(byte));
  }
}

std::size_t Model::slot_of(TokenId left, TokenId right) const {
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const std::uint64_t pair = static_cast<std::uint64_t>(left) << 32 | right;
  std::size_t slot = pair * kGoldenRatio >> (64 - std::countr_zero(merges_.size()));
  while (merges_[slot].left >= 0 && (merges_[slot].left != left || merges_[slot].right != right)) {
    slot = (slot + 1) & (merges_.size() - 1);
  }
  return slot;
}

bool WordEncoder::less_urgent(const Candidate& a, const Candidate& b) {
  return std::tie(a.rank, a.position) > std::tie(b.rank, b.position);
}

bool WordEncoder::is_banned(TokenId id) const {
  return std::cmp_less(id, banned_.size()) && banned_[id];
}

void WordEncoder::add_symbol(TokenId id) {
  const int position = static_cast<int>(symbols_.size());
  if (position > 0) symbols_.back().next = position;
  symbols_.push_back({id, position - 1, kNone});
}

bool WordEncoder::add_byte_symbols(std::string_view character) {
  const auto token = [&](char byte) {
    return model_.byte_tokens_[static_cast<unsigned char>(byte)];
  };
  if (!std::ranges::all_of(character, [&](char byte) { return token(byte).has_value(); })) {
    return false;
  }
  for (const char byte : character) add_symbol(*token(byte));
  return true;
}

void WordEncoder::split_into_symbols(std::string_view word) {
  symbols_.clear();
  bool after_unknown = false;
  while (!word.empty()) {
    const std::string_view character = word.substr(0, first_character(word).size);
    word.remove_prefix(character.size());
    const std::optional<TokenId> id = model_.vocabulary_.find(character);
    const bool listed = id && !is_banned(*id);
    if (listed) add_symbol(*id);
    const bool unknown = !listed && !add_byte_symbols(character);
    // A model without an unknown token drops the character.
    if (unknown && model_.unknown_ && !(after_unknown && model_.fuse_unknown_)) {
      add_symbol(*model_.unknown_);
    }
    after_unknown = unknown;
  }
}

const Model::Merge* WordEncoder::merge_at(int position) const {
  if (position == kNone) return nullptr;
  const Symbol& left = symbols_[position];
  if (left.id == kNone || left.next == kNone) return nullptr;
  const Model::Merge& merge = model_.merges_[model_.slot_of(left.id, symbols_[left.next].id)];
  return merge.left < 0 || is_banned(merge.merged) ? nullptr : &merge;
}

void WordEncoder::queue_pair(int position) {
  const Model::Merge* merge = merge_at(position);
  if (merge == nullptr) return;
  queue_.push_back({merge->rank, position, merge->merged});
  std::ranges::push_heap(queue_, less_urgent);
}

void WordEncoder::encode(std::string_view word, std::vector<TokenId>& tokens) {
  if (model_.ignore_merges_) {
    if (const std::optional<TokenId> id = model_.vocabulary_.find(word); id && !is_banned(*id)) {
      tokens.push_back(*id);
      return;
    }
  }

  split_into_symbols(word);
  for (int position = 0; std::cmp_less(position, symbols_.size()); ++position) queue_pair(position);
  while (!queue_.empty()) {
    std::ranges::pop_heap(queue_, less_urgent);
    const Candidate candidate = queue_.back();
    queue_.pop_back();
    const Model::Merge* merge = merge_at(candidate.position);
    if (merge == nullptr || merge->merged != candidate.merged) continue;

    Symbol& left = symbols_[candidate.position];
    Symbol& right = symbols_[left.next];
    left.id = merge->merged;
    left.next = right.next;
    right.id = kNone;
    if (left.next != kNone) symbols_[left.next].previous = candidate.position;
    queue_pair(left.previous);
    queue_pair(candidate.position);
  }
  for (const Symbol& symbol : symbols_) {
    if (symbol.id != kNone) tokens.push_back(symbol.id);
  }
}

}  // namespace tandem::bpe
