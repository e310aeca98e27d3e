#include "text/bpe/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <new>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "text/utf8.h"

namespace tandem::bpe {
namespace {

struct Pcre2Deleter {
  void operator()(pcre2_code* code) const { pcre2_code_free(code); }
  void operator()(pcre2_match_data* data) const { pcre2_match_data_free(data); }
  void operator()(pcre2_match_context* context) const { pcre2_match_context_free(context); }
};

template <typename T>
using Owned = std::unique_ptr<T, Pcre2Deleter>;

template <typename T>
Owned<T> own(T* allocation) {
  if (allocation == nullptr) throw std::bad_alloc();
  return Owned<T>(allocation);
}

std::string error_text(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

// Longer names are scripts, which PCRE2 would widen to their script extensions.
std::string property(std::string_view escape, std::string_view name) {
  return fmt::format("{}{{{}{}}}", escape, name.size() > 2 ? "sc:" : "", name);
}

// PCRE2 has no intersections. But [A&&[^B]] is [^CB], where C is every general category outside A.
// Rewrites the class that `rest` is inside of, and takes it, if A is categories and B properties.
std::optional<std::string> take_intersection(std::string_view& rest) {
  constexpr std::string_view kCategories[] = {
      "Lu", "Ll", "Lt", "Lm", "Lo", "Mn", "Mc", "Me", "Nd", "Nl", "No", "Pc", "Pd", "Ps", "Pe",
      "Pi", "Pf", "Po", "Sm", "Sc", "Sk", "So", "Zs", "Zl", "Zp", "Cc", "Cf", "Cs", "Co", "Cn"};
  std::string_view text = rest;
  const auto take = [&](std::string_view start) {
    const bool is_there = text.starts_with(start);
    text.remove_prefix(is_there ? start.size() : 0);
    return is_there;
  };
  const auto take_properties = [&] {
    std::vector<std::string_view> names;
    while (text.find('}') != text.npos && take("\\p{"))
      text.remove_prefix(names.emplace_back(text.substr(0, text.find('}'))).size() + 1);
    return names;
  };
  const std::vector<std::string_view> kept = take_properties();
  if (kept.empty() || !take("&&[^")) return std::nullopt;
  const std::vector<std::string_view> dropped = take_properties();
  if (dropped.empty() || !take("]]")) return std::nullopt;

  std::vector<std::string_view> outside(std::begin(kCategories), std::end(kCategories));
  for (const std::string_view name : kept) {
    const auto is_within = [&](std::string_view category) { return category.starts_with(name); };
    if (name.empty() || std::ranges::none_of(kCategories, is_within)) return std::nullopt;
    std::erase_if(outside, is_within);
  }
  outside.insert(outside.end(), dropped.begin(), dropped.end());
  std::string result = "[^";
  for (const std::string_view name : outside) result += property("\\p", name);
  rest = text;
  return result + "]";
}

std::string to_pcre2_syntax(std::string_view source) {
  const auto refuse = [&](std::string_view what) {
    fail("`{}` in the regular expression `{}` is not supported", what, source);
  };
  std::string result;
  bool in_class = false;
  for (std::string_view rest = source; !rest.empty();) {
    const std::string_view unit = rest.substr(0, rest[0] == '\\' ? 2 : 1);
    rest.remove_prefix(unit.size());
    if (unit == "\\s" || unit == "\\S") {
      // PCRE2's own \s also takes U+180E.
      result += unit == "\\s" ? "\\p{White_Space}" : "\\P{White_Space}";
    } else if ((unit == "\\p" || unit == "\\P") && rest.find('}') != std::string_view::npos) {
      result += property(unit, rest.substr(1, rest.find('}') - 1));
      rest.remove_prefix(rest.find('}') + 1);
    } else if (const auto set = unit == "[" && !in_class ? take_intersection(rest) : std::nullopt) {
      result += *set;
    } else {
      if (unit.size() == 2 && unit.find_first_of("wWbBhHv") == 1) refuse(unit);
      if (in_class && (unit == "[" || (unit == "&" && rest.starts_with('&')))) refuse(unit);
      if (!in_class && unit == "}" && rest.starts_with('+')) refuse("}+");
      if (unit == "[" || unit == "]") in_class = unit == "[";
      result += unit;
    }
  }
  return result;
}

using Range = std::pair<std::size_t, std::size_t>;

// `find(from)` gives the first match that starts at `from` or later.
template <typename Find>
void scan_with(std::string_view text, const Pattern::Visitor& visit, const Find& find) {
  std::size_t covered = 0;
  for (std::size_t from = 0; from < text.size();) {
    const std::optional<Range> match = find(from);
    if (!match) break;
    const auto [begin, end] = *match;
    if (begin > covered) visit(covered, begin, false);
    if (end > covered) visit(begin, end, true);
    covered = from = end;
    if (begin == end && end < text.size()) from += first_character(text.substr(end)).size;
  }
  if (covered < text.size()) visit(covered, text.size(), false);
}

}  // namespace

class Pattern::Regex {
 public:
  explicit Regex(std::string_view source) : context_(own(pcre2_match_context_create(nullptr))) {
    const std::string pattern = to_pcre2_syntax(source);
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                              PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C,
                              &error, &offset, nullptr));
    if (!code_) fail("cannot use the regular expression `{}`: {}", source, error_text(error));
    // Where this fails, as it does without executable memory, the interpreter takes over.
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
    // A long run of spaces is backtracked over once, which the default limit would call runaway.
    pcre2_set_match_limit(context_.get(), std::numeric_limits<std::uint32_t>::max());
  }

  void scan(std::string_view text, const Visitor& visit) const {
    const Owned<pcre2_match_data> data = own(pcre2_match_data_create(1, nullptr));
    const auto match = [&](std::size_t from, std::uint32_t options) {
      // Checking the UTF-8 on every call would be quadratic.
      return pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                         options | PCRE2_NO_UTF_CHECK, data.get(), context_.get());
    };
    scan_with(text, visit, [&](std::size_t from) -> std::optional<Range> {
      int status = match(from, 0);
      if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = match(from, PCRE2_NO_JIT);
      if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
      if (status < 0) fail("the tokenizer cannot split this text: {}", error_text(status));
      const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(data.get());
      return Range{offsets[0], offsets[1]};
    });
  }

 private:
  Owned<pcre2_code> code_;
  Owned<pcre2_match_context> context_;
};

Pattern Pattern::literal(std::string text) {
  if (text.empty()) fail("an empty pattern is not supported");
  Pattern pattern;
  pattern.literal_ = std::move(text);
  return pattern;
}

Pattern Pattern::regex(std::string_view source) {
  Pattern pattern;
  pattern.regex_ = std::make_shared<const Regex>(source);
  return pattern;
}

void Pattern::scan(std::string_view text, const Visitor& visit) const {
  if (regex_) {
    regex_->scan(text, visit);
    return;
  }
  scan_with(text, visit, [&](std::size_t from) -> std::optional<Range> {
    const std::size_t begin = text.find(literal_, from);
    if (begin == std::string_view::npos) return std::nullopt;
    return Range{begin, begin + literal_.size()};
  });
}

}  // namespace tandem::bpe
