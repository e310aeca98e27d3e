// The filters that take one string, number or other value.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace tandem::jinja {
namespace {

Text self_text(const Call& call) { return to_str(call.self, call.budget); }

Value default_filter(const Call& call) {
  const bool missing =
      call.self.is<Undefined>() || (call.arguments.flag(1, "boolean") && !call.self.truthy());
  return missing ? call.arguments.get(0, "default_value", Text()) : call.self;
}

Value string_filter(const Call& call) { return self_text(call); }

template <Case kCase>
Value case_filter(const Call& call) {
  return change_case(self_text(call), kCase, call.budget);
}

Value trim(const Call& call) {
  return strip(self_text(call), call.arguments.unless_none(0, "chars"), Side::kBoth, call.budget);
}

Value replace_filter(const Call& call) {
  const Value* count = call.arguments.unless_none(2, "count");
  return replace(self_text(call), to_str(call.arguments.required(0, "old"), call.budget),
                 to_str(call.arguments.required(1, "new"), call.budget),
                 count != nullptr ? count->integer() : -1, call.budget);
}

Value format(const Call& call) {
  const List values{call.arguments.positional, List::Kind::kTuple};
  return format_with_percent(self_text(call), values, call.budget);
}

Value escape(const Call& call) {
  constexpr std::string_view kUnsafe = "&<>'\"";
  constexpr std::array kEntities = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  const Text text = self_text(call);
  call.budget.spend_characters(text.size());
  Text out;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (const std::size_t unsafe = kUnsafe.find(text.str()[i]); unsafe != std::string_view::npos) {
      out.append(kEntities[unsafe], text.origin(i));
    } else {
      out.append(text, i, i + 1);
    }
  }
  return out;
}

// An indentation is given as a string, or as a number of spaces.
Text indentation(const Value& width, Budget& budget) {
  if (width.text() != nullptr) return to_str(width, budget);
  return operate(Operator::kMultiply, Text(" "), width, budget).string();
}

Value indent(const Call& call) {
  const Text prefix = indentation(call.arguments.get(0, "width", std::int64_t{4}), call.budget);
  const bool indent_blank = call.arguments.flag(2, "blank");
  Text text = call.self.string();
  text.append("\n");  // so that a last, empty line counts
  Text out = call.arguments.flag(1, "first") ? prefix : Text();
  const List lines = split_lines(text, false, call.budget);
  for (const Value& line : lines.items) {
    if (&line != lines.items.data()) {
      out.append("\n");
      if (line.truthy() || indent_blank) out.append(prefix);
    }
    out.append(line.string());
  }
  call.budget.spend_bytes(out.size());
  return out;
}

// The signature is that of transformers' tojson, not Jinja's.
Value tojson(const Call& call) {
  JsonStyle style{.ensure_ascii = call.arguments.flag(0, "ensure_ascii"),
                  .sort_keys = call.arguments.flag(3, "sort_keys")};
  if (const Value* width = call.arguments.unless_none(1, "indent")) {
    style.indent = indentation(*width, call.budget);
    style.item_separator = Text(",");
  }
  if (const Value* separators = call.arguments.unless_none(2, "separators")) {
    const std::vector<Value> pair = items_of(*separators, call.budget);
    if (pair.size() != 2) fail("tojson takes two separators");
    style.item_separator = to_str(pair[0], call.budget);
    style.key_separator = to_str(pair[1], call.budget);
  }
  return to_json(call.self, style, call.budget);
}

template <typename Number, typename... Base>
std::optional<Number> parse_number(const Value& value, Budget& budget, Base... base) {
  if (value.text() == nullptr) return std::nullopt;
  budget.spend_characters(value.text()->size());
  std::string_view digits = strip_spaces(value.text()->str(), Side::kBoth);
  if (digits.starts_with('+')) digits.remove_prefix(1);
  Number number{};
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), number, base...);
  if (error != std::errc() || end != digits.data() + digits.size()) return std::nullopt;
  return number;
}

std::optional<double> to_float(const Call& call) {
  if (call.self.is<Undefined>()) call.self.reject("a number");
  return call.self.is_number() ? call.self.number() : parse_number<double>(call.self, call.budget);
}

Value float_filter(const Call& call) {
  const std::optional<double> number = to_float(call);
  return number ? Value(*number) : call.arguments.get(0, "default", 0.0);
}

Value int_filter(const Call& call) {
  if (call.self.is_integral()) return call.self.integer();
  if (call.self.is<LargeInteger>()) return call.self;
  const std::int64_t base = call.arguments.get(1, "base", std::int64_t{10}).integer();
  if (base < 2 || base > 36) fail("the base must be from 2 to 36");
  if (const auto exact =
          parse_number<std::int64_t>(call.self, call.budget, static_cast<int>(base))) {
    return *exact;
  }
  const std::optional<double> number = to_float(call);
  if (!number || !std::isfinite(*number)) return call.arguments.get(0, "default", std::int64_t{0});
  if (std::abs(*number) >= 0x1p63) fail("an integer does not fit in 64 bits");
  return static_cast<std::int64_t>(*number);
}

Value abs_filter(const Call& call) {
  return std::signbit(call.self.number()) ? negate(call.self, call.budget) : call.self;
}

Value round_filter(const Call& call) {
  constexpr std::int64_t kMostDigits = 100;
  const std::int64_t digits = call.arguments.get(0, "precision", std::int64_t{0}).integer();
  if (digits < 0 || digits > kMostDigits) fail("cannot round to {} digits", digits);
  const Value method = call.arguments.get(1, "method", Text("common"));
  const double scale = std::pow(10.0, digits);
  if (method.string().str() == "ceil") return std::ceil(call.self.number() * scale) / scale;
  if (method.string().str() == "floor") return std::floor(call.self.number() * scale) / scale;
  if (call.self.is_integral()) return call.self;
  // Printing rounds the exact binary value, as Python does; scaling would round twice.
  const Text rounded(fmt::format("{:.{}f}", call.self.number(), digits));
  return parse_number<double>(rounded, call.budget).value_or(call.self.number());
}

constexpr auto kFilters = std::to_array<NamedBuiltin>({
    {"abs", abs_filter},
    {"capitalize", case_filter<Case::kCapitalized>},
    {"d", default_filter},
    {"default", default_filter},
    {"e", escape},
    {"escape", escape},
    {"float", float_filter},
    {"format", format},
    {"indent", indent},
    {"int", int_filter},
    {"lower", case_filter<Case::kLower>},
    {"replace", replace_filter},
    {"round", round_filter},
    {"safe", string_filter},
    {"string", string_filter},
    {"title", case_filter<Case::kJinjaTitle>},
    {"tojson", tojson},
    {"trim", trim},
    {"upper", case_filter<Case::kUpper>},
});

}  // namespace

Value apply_filter(std::string_view name, const Call& call) {
  Builtin filter = find_builtin(kFilters, name);
  if (filter == nullptr) filter = find_sequence_filter(name);
  if (filter == nullptr) fail("the filter '{}' is not supported", name);
  call.budget.spend_steps(1 + call.arguments.positional.size());
  return filter(call);
}

}  // namespace tandem::jinja
