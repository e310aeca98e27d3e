#include "draft/reply_index.h"

#include <bit>
#include <cstring>

#include "base/check.h"
#include "sampling/random.h"

namespace tandem {
namespace {

constexpr int kLongestMatch = 32;

// A salt is a SHA-256, so nobody can aim at another's 64 bits.
std::uint64_t tag_of(const CacheScope& scope) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, scope.salt.data(), sizeof(bits));
  return split_mix(bits, scope.adapter);
}

}  // namespace

ReplyIndex::ReplyIndex(int capacity) : ring_(capacity), slots_(2 * ring_.size()) {
  TANDEM_ASSERT(std::has_single_bit(ring_.size()));
}

ReplyIndex::Slot& ReplyIndex::slot_for(std::uint64_t scope, std::span<const TokenId> key) {
  std::uint64_t hash = scope;
  for (const TokenId token : key) hash = split_mix(hash, token);
  return slots_[hash & (slots_.size() - 1)];
}

TokenId ReplyIndex::at(std::int64_t position) const {
  const bool kept =
      position >= std::max<std::int64_t>(0, end_ - std::ssize(ring_)) && position < end_;
  return kept ? ring_[position & (ring_.size() - 1)] : kBoundary;
}

void ReplyIndex::add(const CacheScope& scope, std::span<const TokenId> text) {
  const std::uint64_t tag = tag_of(scope);
  for (int index = 0; index < std::ssize(text); ++index) {
    for (const int length : kKeyLengths) {
      if (index >= length) slot_for(tag, text.subspan(index - length, length)) = {tag, end_};
    }
    ring_[end_++ & (ring_.size() - 1)] = text[index];
  }
  ring_[end_++ & (ring_.size() - 1)] = kBoundary;
}

std::optional<TextMatch> ReplyIndex::find(const CacheScope& scope,
                                          std::span<const TokenId> tokens) {
  const std::uint64_t tag = tag_of(scope);
  const int longest = std::min(kLongestMatch, static_cast<int>(tokens.size()));
  for (const int key_length : kKeyLengths) {
    if (key_length > longest) continue;
    const Slot slot = slot_for(tag, tokens.last(key_length));
    if (slot.scope != tag) continue;
    int length = 0;
    while (length < longest && at(slot.next - 1 - length) == tokens[tokens.size() - 1 - length])
      ++length;
    if (length < key_length) continue;
    int count = 0;
    for (; count < std::ssize(following_) && at(slot.next + count) != kBoundary; ++count) {
      following_[count] = at(slot.next + count);
    }
    return TextMatch{length, std::span(following_).first(count)};
  }
  return std::nullopt;
}

}  // namespace tandem
