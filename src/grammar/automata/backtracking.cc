#include "grammar/automata/backtracking.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <utility>

#include "text/utf8.h"

namespace tandem::grammar {
namespace {

// Sets are spelled out, since PCRE2's \s and dot are not ECMA-262's.
void spell_for_pcre2(const Regex& regex, std::string& text) {
  if (regex.kind == Regex::kStart) text += "\\A";
  if (regex.kind == Regex::kEnd) text += "\\z";
  if (regex.kind == Regex::kChars) {
    text += '[';
    for (const auto [first, last] : regex.chars.ranges()) {
      text += fmt::format("\\x{{{:x}}}", std::uint32_t{first});
      if (last > first) text += fmt::format("-\\x{{{:x}}}", std::uint32_t{last});
    }
    text += ']';
  }
  if (regex.kind == Regex::kRepeat) {
    constexpr int kMostCount = 65535;  // PCRE2's. A longer match is refused.
    const bool is_bare = regex.parts.front().kind == Regex::kChars;
    text += is_bare ? "" : "(?:";
    spell_for_pcre2(regex.parts.front(), text);
    text += fmt::format("{}{{{},{}}}{}", is_bare ? "" : ")", regex.least,
                        regex.most ? std::to_string(std::min(*regex.most, kMostCount)) : "",
                        regex.spelling);
    return;
  }
  text += regex.spelling;
  for (const Regex& part : regex.parts) {
    if (regex.kind == Regex::kChoice && &part != &regex.parts.front()) text += '|';
    spell_for_pcre2(part, text);
  }
  if (!regex.spelling.empty() && !regex.parts.empty()) text += ')';
}

std::shared_ptr<pcre2_code> compile_for_pcre2(const std::string& pattern, std::uint32_t options) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                                   PCRE2_UTF | options, &error, &offset, nullptr);
  if (code != nullptr) return {code, pcre2_code_free};
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  fail("{}", reinterpret_cast<const char*>(message.data()));
}

using MatchData = std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)>;

MatchData make_match_data() { return {pcre2_match_data_create(1, nullptr), pcre2_match_data_free}; }

// PCRE2 has only the short names of general categories.
std::string_view short_name_of(std::string_view name) {
  constexpr std::pair<std::string_view, std::string_view> kNames[] = {{"Letter", "L"},
                                                                      {"Uppercase_Letter", "Lu"},
                                                                      {"Lowercase_Letter", "Ll"},
                                                                      {"Mark", "M"},
                                                                      {"Number", "N"},
                                                                      {"Decimal_Number", "Nd"},
                                                                      {"digit", "Nd"},
                                                                      {"Punctuation", "P"},
                                                                      {"Symbol", "S"},
                                                                      {"Separator", "Z"},
                                                                      {"Space_Separator", "Zs"},
                                                                      {"Control", "Cc"},
                                                                      {"Currency_Symbol", "Sc"}};
  for (const std::string_view prefix : {"General_Category=", "gc="}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  for (const auto& [full, brief] : kNames) {
    if (name == full) return brief;
  }
  return name;
}

}  // namespace

BacktrackingMatcher::BacktrackingMatcher(const Regex& regex) {
  std::string text;
  spell_for_pcre2(regex, text);
  code_ = compile_for_pcre2(
      text, PCRE2_ALLOW_EMPTY_CLASS | PCRE2_MATCH_UNSET_BACKREF | PCRE2_AUTO_CALLOUT);
}

bool BacktrackingMatcher::finds(std::string_view text, Budget& budget) const {
  constexpr std::uint32_t kMostHeapKib = 64 << 10;
  struct Progress {
    Budget& budget;
    std::size_t position = 0;
    std::exception_ptr failure;
  } progress{budget};
  // PCRE2's own limit starts anew at each position, and does not count the characters it passes.
  const auto charge = [](pcre2_callout_block* block, void* data) noexcept {
    Progress& own = *static_cast<Progress*>(data);
    const std::size_t before = std::exchange(own.position, block->current_position);
    try {
      own.budget.spend(1 + (own.position - std::min(before, own.position)) / 8);
    } catch (...) {
      own.failure = std::current_exception();
    }
    return own.failure ? PCRE2_ERROR_CALLOUT : 0;
  };
  const std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context(
      pcre2_match_context_create(nullptr), pcre2_match_context_free);
  pcre2_set_callout(context.get(), charge, &progress);
  pcre2_set_heap_limit(context.get(), kMostHeapKib);
  const std::string subject = to_valid_utf8(text);
  const int result = pcre2_match(static_cast<const pcre2_code*>(code_.get()),
                                 reinterpret_cast<PCRE2_SPTR>(subject.c_str()), subject.size(), 0,
                                 0, make_match_data().get(), context.get());
  if (progress.failure) std::rethrow_exception(progress.failure);
  if (result < PCRE2_ERROR_NOMATCH) throw TooLarge();
  return result >= 0;
}

std::optional<CharSet> characters_with_property(std::string_view name, Budget& budget) {
  static const std::string kAllCharacters = [] {
    std::string text;
    for (const CharSet all = CharSet::all(); const auto [first, last] : all.ranges()) {
      for (char32_t code = first; code <= last; ++code) append_utf8(text, code);
    }
    return text;
  }();
  budget.spend(kLastCharacter / 2);
  std::shared_ptr<pcre2_code> code;
  try {
    code = compile_for_pcre2(fmt::format("\\p{{{}}}++", short_name_of(name)), 0);
  } catch (const Error&) {
    return std::nullopt;
  }
  const MatchData data = make_match_data();
  const std::string_view all = kAllCharacters;
  std::vector<CharRange> ranges;
  for (std::size_t from = 0;
       pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(all.data()), all.size(), from,
                   PCRE2_NO_UTF_CHECK, data.get(), nullptr) >= 0;) {
    const PCRE2_SIZE* found = pcre2_get_ovector_pointer(data.get());
    from = found[1];
    ranges.push_back(
        {first_character(all.substr(found[0])).code, last_character(all.substr(0, from)).code});
  }
  return CharSet(std::move(ranges));
}

}  // namespace tandem::grammar
