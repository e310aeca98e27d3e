#include "text/jinja/formatting.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "text/jinja/access.h"
#include "text/jinja/printing.h"
#include "text/utf8.h"

namespace tandem::jinja {
namespace {

std::optional<std::uint16_t> take_number(std::string_view& text) {
  std::uint16_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  return number;
}

// `spec` is [width][.precision][type]. Numbers are aligned right; other values as `pad_left` says.
void append_formatted(Text& out, const Value& value, std::string_view spec, bool pad_left,
                      Budget& budget) {
  std::string_view type = spec;
  const std::size_t width = take_number(type).value_or(0);
  std::optional<std::uint16_t> precision;
  if (type.starts_with('.')) {
    type.remove_prefix(1);
    precision = take_number(type);
  }
  budget.spend_steps(1 + width + precision.value_or(0));

  Text text;
  if (type == "f") {
    text.append(fmt::format("{:.{}f}", value.number(), precision.value_or(6)));
  } else if (type == "d" && !precision) {
    text.append(value.is_integral() ? fmt::format("{}", value.integer())
                                    : fmt::format("{:.0f}", std::trunc(value.number())));
  } else if ((type.empty() || type == "s" || type == "r") && !precision) {
    text = type == "r" ? to_repr(value, budget) : to_str(value, budget);
  } else {
    fail("the format '{}' is not supported", to_valid_utf8(spec));
  }

  const bool zeros = spec.starts_with('0') && value.is_number();
  const std::size_t length = count_characters(text.str());
  const std::string padding(std::max(width, length) - length, zeros ? '0' : ' ');
  const std::size_t sign = zeros && text.str().starts_with('-') ? 1 : 0;
  const std::size_t gap = pad_left || value.is_number() ? sign : text.size();
  out.append(text, 0, gap);
  out.append(padding);
  out.append(text, gap, text.size());
}

}  // namespace

Text format_with_percent(const Text& format, const Value& values, Budget& budget) {
  budget.spend_characters(format.size());
  const bool is_tuple = values.list() != nullptr && values.list()->kind == List::Kind::kTuple;
  const std::vector<Value> items = is_tuple ? items_of(values, budget) : std::vector{values};
  const std::string_view source = format.str();
  Text out;
  std::size_t used = 0;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (source[i] != '%' || source.substr(i).starts_with("%%")) {
      out.append(format, i, i + 1);
      if (source[i] == '%') ++i;
      continue;
    }
    const std::size_t last = source.find_first_not_of("0123456789.", i + 1);
    if (last == std::string_view::npos) fail("the format is incomplete");
    if (used == items.size()) fail("the format has more fields than values");
    append_formatted(out, items[used++], source.substr(i + 1, last - i), true, budget);
    i = last;
  }
  if (used < items.size()) fail("the format has fewer fields than values");
  return out;
}

Text format_with_braces(const Text& format, const Arguments& arguments, Budget& budget) {
  budget.spend_characters(format.size());
  const std::string_view source = format.str();
  Text out;
  std::size_t used = 0;
  for (std::size_t i = 0; i < source.size(); ++i) {
    const bool doubled = source.substr(i).starts_with("{{") || source.substr(i).starts_with("}}");
    if (source[i] != '{' || doubled) {
      out.append(format, i, i + 1);
      if (doubled) ++i;
      continue;
    }
    const std::size_t close = source.find('}', i);
    if (close == std::string_view::npos) fail("the format is incomplete");
    const std::string_view field = source.substr(i + 1, close - i - 1);
    const std::string_view name = field.substr(0, field.find(':'));
    std::string_view rest = name;
    const std::size_t position = name.empty() ? used++ : take_number(rest).value_or(0);
    const Value& value = arguments.required(rest.empty() ? position : SIZE_MAX, name);
    append_formatted(out, value, field.substr(std::min(name.size() + 1, field.size())), false,
                     budget);
    i = close;
  }
  return out;
}

}  // namespace tandem::jinja
