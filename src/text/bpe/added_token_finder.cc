#include "text/bpe/added_token_finder.h"

#include <algorithm>

#include "text/unicode.h"
#include "text/utf8.h"

namespace tandem::bpe {
namespace {

bool touches_word(std::string_view before, std::string_view after) {
  return (!before.empty() && is_word_character(last_character(before).code)) ||
         (!after.empty() && is_word_character(first_character(after).code));
}

std::size_t skip_spaces(std::string_view text, std::size_t position) {
  while (position < text.size()) {
    const Utf8Character character = first_character(text.substr(position));
    if (!is_white_space(character.code)) break;
    position += character.size;
  }
  return position;
}

std::size_t skip_spaces_back(std::string_view text, std::size_t position, std::size_t limit) {
  while (position > limit) {
    const Utf8Character character = last_character(text.substr(0, position));
    if (!is_white_space(character.code)) break;
    position -= character.size;
  }
  return position;
}

}  // namespace

std::size_t AddedTokenFinder::child(std::size_t node, char byte) const {
  for (const auto& [label, index] : trie_[node].children) {
    if (label == byte) return index;
  }
  return 0;
}

void AddedTokenFinder::add(std::string_view spelling, const AddedToken& token) {
  if (spelling.empty()) return;
  first_bytes_.set(static_cast<unsigned char>(spelling[0]));
  std::size_t node = 0;
  for (const char byte : spelling) {
    if (child(node, byte) == 0) {
      trie_[node].children.emplace_back(byte, trie_.size());
      trie_.emplace_back();
    }
    node = child(node, byte);
  }
  trie_[node].token = &token;
}

AddedTokenFinder::Match AddedTokenFinder::longest_at(std::string_view text, std::size_t begin,
                                                     const AddedTokenFilter& filter) const {
  Match match;
  if (!first_bytes_[static_cast<unsigned char>(text[begin])]) return match;
  std::size_t node = 0;
  for (std::size_t end = begin + 1; end <= text.size(); ++end) {
    node = child(node, text[end - 1]);
    if (node == 0) break;
    const AddedToken* token = trie_[node].token;
    if (token != nullptr && (!filter || filter(*token, begin, end))) match = {token, end};
  }
  return match;
}

void AddedTokenFinder::split(std::string_view text, const AddedTokenFilter& filter,
                             const Visitor& visit) const {
  std::size_t done = 0;
  for (std::size_t position = 0; position < text.size();) {
    std::size_t begin = position;
    auto [token, end] = longest_at(text, begin, filter);
    position = token != nullptr ? end : position + 1;
    if (token == nullptr) continue;
    if (token->single_word && touches_word(text.substr(0, begin), text.substr(end))) continue;

    if (token->lstrip) begin = skip_spaces_back(text, begin, done);
    if (token->rstrip) end = skip_spaces(text, std::max(end, done));
    if (done < begin) visit(nullptr, done, begin);
    visit(token, begin, end);
    done = end;
  }
  if (done < text.size()) visit(nullptr, done, text.size());
}

}  // namespace tandem::bpe
