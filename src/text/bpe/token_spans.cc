#include "text/bpe/token_spans.h"

#include <optional>

#include "text/utf8.h"

namespace tandem::bpe {
namespace {

constexpr std::string_view kSpaceMarker = "▁";
// How much text may lie between two tokens: stripped spaces, or bytes that have no token.
constexpr std::size_t kLongestGap = 64;

struct Match {
  std::size_t begin;
  std::size_t end;
};

std::optional<Match> match_at(std::string_view text, std::size_t begin, std::string_view token) {
  std::size_t end = begin;
  for (const char byte : token) {
    if (end < text.size() && text[end] == byte) {
      ++end;
    } else if (byte == ' ' && text.substr(end).starts_with(kSpaceMarker)) {
      end += kSpaceMarker.size();
    } else {
      return std::nullopt;
    }
  }
  return Match{begin, end};
}

std::optional<Match> match_next(std::string_view text, std::size_t cursor, std::string_view token) {
  if (const auto match = match_at(text, cursor, token)) return match;
  // The tokenizer may have put a space there itself.
  if (token.starts_with(' ')) {
    if (const auto match = match_at(text, cursor, token.substr(1))) return match;
  }
  for (std::size_t at = cursor + 1; at < std::min(text.size(), cursor + kLongestGap); ++at) {
    if (const auto match = match_at(text, at, token)) return match;
  }
  return std::nullopt;
}

}  // namespace

std::vector<TextSpan> find_token_spans(std::string_view text, const Normalizer& normalizer,
                                       std::span<const std::string_view> token_bytes) {
  const NormalizedText normal = normalize(normalizer, text, true);
  std::vector<TextSpan> spans;
  spans.reserve(token_bytes.size());
  std::size_t cursor = 0;
  for (const std::string_view token : token_bytes) {
    const std::uint32_t last_end = spans.empty() ? 0 : spans.back().end;
    TextSpan span{last_end, last_end};
    if (const auto match = match_next(normal.text, cursor, token); match && match->end > cursor) {
      span = {normal.sources[match->begin].begin, normal.sources[match->end - 1].end};
      while (span.begin < span.end && is_continuation_byte(text[span.begin])) --span.begin;
      while (span.end < text.size() && is_continuation_byte(text[span.end])) ++span.end;
      cursor = match->end;
    }
    spans.push_back(span);
  }
  return spans;
}

}  // namespace tandem::bpe
