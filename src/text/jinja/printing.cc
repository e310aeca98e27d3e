#include "text/jinja/printing.h"

#include <cmath>
#include <list>

#include "text/jinja/operators.h"
#include "text/unicode.h"
#include "text/utf8.h"

namespace tandem::jinja {
namespace {

// fmt, like Python, prints the shortest digits that read back, with an exponent from 1e16 up.
std::string number_repr(const Value& value) {
  if (value.is<LargeInteger>()) return fmt::format("{}", value.as<LargeInteger>().value);
  if (value.is_integral()) return fmt::format("{}", value.integer());
  if (std::isnan(value.number())) return "nan";
  const std::string digits = fmt::format("{}", value.number());
  return digits.find_first_of(".ei") == std::string::npos ? digits + ".0" : digits;
}

// `escape` gives a character's replacement, or an empty string to keep it.
template <typename Escape>
void append_quoted(Text& out, const Text& text, std::string_view quote, const Escape& escape) {
  out.append(quote);
  std::size_t done = 0;
  for (std::size_t i = 0; i < text.size();) {
    const Utf8Character character = first_character(std::string_view(text.str()).substr(i));
    if (const std::string escaped = escape(character.code); !escaped.empty()) {
      out.append(text, done, i);
      out.append(escaped, text.origin(i));
      done = i + character.size;
    }
    i += character.size;
  }
  out.append(text, done, text.size());
  out.append(quote);
}

std::string common_escape(std::uint32_t code, char quote) {
  if (code == '\\' || code == static_cast<unsigned char>(quote)) {
    return {'\\', static_cast<char>(code)};
  }
  return code == '\n' ? "\\n" : code == '\r' ? "\\r" : code == '\t' ? "\\t" : "";
}

void append_string_repr(Text& out, const Text& text) {
  const bool has_only_single =
      text.find("'") != Text::kNotFound && text.find("\"") == Text::kNotFound;
  const std::string_view quote = has_only_single ? "\"" : "'";
  append_quoted(out, text, quote, [&](std::uint32_t code) {
    std::string escaped = common_escape(code, quote[0]);
    if (!escaped.empty() || is_printable(code)) return escaped;
    if (code < 0x100) return fmt::format("\\x{:02x}", code);
    return code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
  });
}

void append_repr(Text& out, const Value& value, Budget& budget) {
  budget.spend_steps(1);
  if (value.text() != nullptr) {
    budget.spend_characters(value.text()->size());
    append_string_repr(out, *value.text());
  } else if (const List* list = value.list()) {
    const bool is_tuple = list->kind == List::Kind::kTuple;
    out.append(is_tuple ? "(" : "[");
    for (const Value& item : list->items) {
      if (&item != list->items.data()) out.append(", ");
      append_repr(out, item, budget);
    }
    out.append(!is_tuple ? "]" : list->items.size() == 1 ? ",)" : ")");
  } else if (const Dict* dict = value.dict()) {
    out.append("{");
    for (const Dict::Entry& entry : dict->entries()) {
      if (&entry != dict->entries().data()) out.append(", ");
      append_repr(out, entry.first, budget);
      out.append(": ");
      append_repr(out, entry.second, budget);
    }
    out.append("}");
  } else if (value.is<bool>()) {
    out.append(value.truthy() ? "True" : "False");
  } else if (value.is_number()) {
    out.append(number_repr(value));
  } else if (value.is<None>() || value.is<Undefined>()) {
    out.append(value.is<None>() ? "None" : "Undefined");
  } else {
    out.append(fmt::format("<{}>", value.type_name()));
  }
}

class JsonWriter {
 public:
  JsonWriter(Text& out, const JsonStyle& style, Budget& budget)
      : out_(out), style_(style), budget_(budget) {}

  void write(const Value& value) {
    budget_.spend_steps(1);
    if (value.text() != nullptr) {
      write_string(*value.text());
    } else if (const List* list = value.list()) {
      write_items("[", list->items, [&](const Value& item) { write(item); }, "]");
    } else if (value.dict() != nullptr) {
      write_object(value.dict()->entries());
    } else {
      out_.append(scalar(value));
    }
  }

 private:
  static std::string scalar(const Value& value) {
    if (value.is<None>()) return "null";
    if (value.is<bool>()) return value.truthy() ? "true" : "false";
    if (!value.is_number()) value.reject("a value that JSON can hold");
    if (std::isnan(value.number())) return "NaN";
    if (std::isinf(value.number())) return value.number() > 0 ? "Infinity" : "-Infinity";
    return number_repr(value);
  }

  void write_string(const Text& text) {
    budget_.spend_characters(text.size());
    append_quoted(out_, text, "\"", [&](std::uint32_t code) -> std::string {
      std::string escaped = code == '\b' ? "\\b" : code == '\f' ? "\\f" : common_escape(code, '"');
      if (!escaped.empty() || (code >= ' ' && (code < 0x7F || !style_.ensure_ascii)))
        return escaped;
      if (code < 0x10000) return fmt::format("\\u{:04x}", code);
      return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
    });
  }

  void write_object(const std::vector<Dict::Entry>& entries) {
    std::list<Dict::Entry> ordered(entries.begin(), entries.end());
    if (style_.sort_keys) {
      ordered.sort(
          [&](const auto& a, const auto& b) { return is_less(a.first, b.first, budget_); });
    }
    const auto write_entry = [&](const Dict::Entry& entry) {
      const auto& [key, value] = entry;
      write_string(key.text() != nullptr ? *key.text() : Text(scalar(key)));
      out_.append(style_.key_separator);
      write(value);
    };
    write_items("{", ordered, write_entry, "}");
  }

  template <typename Items, typename WriteItem>
  void write_items(std::string_view open, const Items& items, const WriteItem& write_item,
                   std::string_view close) {
    out_.append(open);
    ++depth_;
    for (const auto& item : items) {
      if (&item != &items.front()) out_.append(style_.item_separator);
      start_line();
      write_item(item);
    }
    --depth_;
    if (!items.empty()) start_line();
    out_.append(close);
  }

  void start_line() {
    if (!style_.indent) return;
    budget_.spend_characters(depth_);
    out_.append("\n");
    for (int i = 0; i < depth_; ++i) out_.append(*style_.indent);
  }

  Text& out_;
  const JsonStyle& style_;
  Budget& budget_;
  int depth_ = 0;
};

}  // namespace

void append_str(Text& out, const Value& value, Budget& budget) {
  if (value.text() != nullptr) {
    budget.spend_bytes(value.text()->size());
    out.append(*value.text());
  } else if (!value.is<Undefined>()) {
    append_repr(out, value, budget);
  }
}

Text to_str(const Value& value, Budget& budget) {
  Text out;
  append_str(out, value, budget);
  return out;
}

Text to_repr(const Value& value, Budget& budget) {
  Text out;
  append_repr(out, value, budget);
  return out;
}

Text to_json(const Value& value, const JsonStyle& style, Budget& budget) {
  Text out;
  JsonWriter(out, style, budget).write(value);
  budget.spend_bytes(out.size());
  return out;
}

}  // namespace tandem::jinja
