// The methods of strings, lists, dicts and `loop`. As in the sandbox, none changes its object.
#include <algorithm>
#include <array>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"
#include "text/unicode.h"
#include "text/utf8.h"

namespace tandem::jinja {
namespace {

template <Side kSide>
Value strip_method(const Call& call) {
  return strip(call.self.string(), call.arguments.unless_none(0, "chars"), kSide, call.budget);
}

template <Side kSide>
Value split_method(const Call& call) {
  const std::int64_t limit = call.arguments.get(1, "maxsplit", std::int64_t{-1}).integer();
  return split(call.self.string(), call.arguments.unless_none(0, "sep"), limit, kSide, call.budget);
}

Value split_lines_method(const Call& call) {
  return split_lines(call.self.string(), call.arguments.flag(0, "keepends"), call.budget);
}

template <Side kSide>
Value partition(const Call& call) {
  const Value& separator = call.arguments.required(0, "sep");
  const std::vector<Value> parts =
      split(call.self.string(), &separator, 1, kSide, call.budget).items;
  if (parts.size() == 2) return List{{parts[0], separator, parts[1]}, List::Kind::kTuple};
  List whole{{Text(), Text(), Text()}, List::Kind::kTuple};
  whole.items[kSide == Side::kLeft ? 0 : 2] = call.self;
  return whole;
}

template <Case kCase>
Value case_method(const Call& call) {
  return change_case(call.self.string(), kCase, call.budget);
}

template <Case kCase>
Value text_is_case(const Call& call) {
  return has_case(call.self.string(), kCase, call.budget);
}

template <bool (*kHolds)(char32_t)>
Value all_characters(const Call& call) {
  std::string_view rest = call.self.string().str();
  call.budget.spend_characters(rest.size());
  while (!rest.empty() && kHolds(first_character(rest).code)) {
    rest.remove_prefix(first_character(rest).size);
  }
  return rest.empty() && call.self.truthy();
}

bool is_alphanumeric(char32_t code) { return is_letter(code) || is_decimal_digit(code); }

// The part of the string that the optional arguments `start` and `end` select.
Value window(const Call& call) {
  if (call.arguments.positional.size() < 2) return call.self;
  return get_slice(call.self, call.arguments.get(1, "start", None{}),
                   call.arguments.get(2, "end", None{}), None{}, call.budget);
}

bool has_affix(const Value& text, const Value& affix, Side side, Budget& budget) {
  const std::string& bytes = affix.string().str();
  budget.spend_bytes(bytes.size());
  return side == Side::kLeft ? text.string().str().starts_with(bytes)
                             : text.string().str().ends_with(bytes);
}

template <Side kSide>
Value has_affix_method(const Call& call) {
  const Value text = window(call);
  const Value& affixes = call.arguments.required(0, "prefix");
  const auto matches = [&](const Value& affix) {
    return has_affix(text, affix, kSide, call.budget);
  };
  if (affixes.list() == nullptr) return matches(affixes);
  return std::ranges::any_of(items_of(affixes, call.budget), matches);
}

template <Side kSide>
Value remove_affix(const Call& call) {
  const Value& affix = call.arguments.required(0, "prefix");
  if (!has_affix(call.self, affix, kSide, call.budget)) return call.self;
  const Text& text = call.self.string();
  call.budget.spend_bytes(text.size());
  const std::size_t size = affix.string().size();
  return kSide == Side::kLeft ? text.slice(size, text.size()) : text.slice(0, text.size() - size);
}

template <Side kSide>
Value find(const Call& call) {
  const Value part = window(call);
  const Text& text = part.string();
  const std::string& needle = call.arguments.required(0, "sub").string().str();
  call.budget.spend_bytes(text.size());
  const std::size_t at =
      kSide == Side::kLeft ? text.find(needle) : find_last(text, needle, call.budget);
  if (at == Text::kNotFound) return std::int64_t{-1};
  const Value* start = call.arguments.unless_none(1, "start");
  const Value skipped =
      start != nullptr ? get_slice(call.self, None{}, *start, None{}, call.budget) : Value();
  return Value::of_size(length_of(skipped, call.budget) +
                        count_characters(std::string_view(text.str()).substr(0, at)));
}

template <Side kSide>
Value string_index(const Call& call) {
  Value position = find<kSide>(call);
  if (position.integer() < 0) fail("the substring was not found");
  return position;
}

Value string_count(const Call& call) {
  const Value part = window(call);
  const Value& needle = call.arguments.required(0, "sub");
  if (needle.string().empty()) return Value::of_size(length_of(part, call.budget) + 1);
  return Value::of_size(split(part.string(), &needle, -1, Side::kLeft, call.budget).items.size() -
                        1);
}

Value replace_method(const Call& call) {
  return replace(call.self.string(), call.arguments.required(0, "old").string(),
                 call.arguments.required(1, "new").string(),
                 call.arguments.get(2, "count", std::int64_t{-1}).integer(), call.budget);
}

Value join_with(const Call& call) {
  const Value& items = call.arguments.required(0, "iterable");
  return apply_filter("join", {items, Arguments{{call.self}}, call.budget});
}

Value format_fields(const Call& call) {
  return format_with_braces(call.self.string(), call.arguments, call.budget);
}

Value dict_get(const Call& call) {
  const Value* value = find_key(*call.self.dict(), call.arguments.required(0, "key"), call.budget);
  return value != nullptr ? *value : call.arguments.get(1, "default", None{});
}

Value dict_items(const Call& call) { return List{pairs_of(call.self, call.budget)}; }
Value dict_keys(const Call& call) { return List{items_of(call.self, call.budget)}; }

Value dict_values(const Call& call) {
  call.budget.spend_steps(call.self.dict()->entries().size());
  List values;
  for (const auto& [key, value] : call.self.dict()->entries()) values.items.push_back(value);
  return values;
}

Value copy(const Call& call) { return call.self; }

Value list_index(const Call& call) {
  const std::vector<Value>& items = call.self.list()->items;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (is_equal(items[i], call.arguments.required(0, "value"), call.budget))
      return Value::of_size(i);
  }
  fail("the value is not in the list");
}

Value list_count(const Call& call) {
  return Value::of_size(std::ranges::count_if(call.self.list()->items, [&](const Value& item) {
    return is_equal(item, call.arguments.required(0, "value"), call.budget);
  }));
}

Value loop_cycle(const Call& call) {
  const std::vector<Value>& choices = call.arguments.positional;
  if (choices.empty()) fail("loop.cycle needs something to cycle through");
  return choices[call.self.loop()->index % choices.size()];
}

constexpr auto kStringMethods = std::to_array<NamedBuiltin>({
    {"capitalize", case_method<Case::kCapitalized>},
    {"count", string_count},
    {"endswith", has_affix_method<Side::kRight>},
    {"find", find<Side::kLeft>},
    {"format", format_fields},
    {"index", string_index<Side::kLeft>},
    {"isalnum", all_characters<is_alphanumeric>},
    {"isalpha", all_characters<is_letter>},
    {"isdigit", all_characters<is_decimal_digit>},
    {"islower", text_is_case<Case::kLower>},
    {"isspace", all_characters<is_space>},
    {"isupper", text_is_case<Case::kUpper>},
    {"join", join_with},
    {"lower", case_method<Case::kLower>},
    {"lstrip", strip_method<Side::kLeft>},
    {"partition", partition<Side::kLeft>},
    {"removeprefix", remove_affix<Side::kLeft>},
    {"removesuffix", remove_affix<Side::kRight>},
    {"replace", replace_method},
    {"rfind", find<Side::kRight>},
    {"rindex", string_index<Side::kRight>},
    {"rpartition", partition<Side::kRight>},
    {"rsplit", split_method<Side::kRight>},
    {"rstrip", strip_method<Side::kRight>},
    {"split", split_method<Side::kLeft>},
    {"splitlines", split_lines_method},
    {"startswith", has_affix_method<Side::kLeft>},
    {"strip", strip_method<Side::kBoth>},
    {"title", case_method<Case::kTitle>},
    {"upper", case_method<Case::kUpper>},
});

constexpr auto kDictMethods = std::to_array<NamedBuiltin>({
    {"copy", copy},
    {"get", dict_get},
    {"items", dict_items},
    {"keys", dict_keys},
    {"values", dict_values},
});

constexpr auto kListMethods = std::to_array<NamedBuiltin>({
    {"copy", copy},
    {"count", list_count},
    {"index", list_index},
});

}  // namespace

Builtin find_method(const Value& object, std::string_view name) {
  if (object.text() != nullptr) return find_builtin(kStringMethods, name);
  if (object.dict() != nullptr) return find_builtin(kDictMethods, name);
  if (object.list() != nullptr) return find_builtin(kListMethods, name);
  return object.loop() != nullptr && name == "cycle" ? loop_cycle : nullptr;
}

}  // namespace tandem::jinja
