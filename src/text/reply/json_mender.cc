#include "text/reply/json_mender.h"

#include <cctype>
#include <utility>

#include "text/reply/scanning.h"
#include "text/reply/tool_set.h"

namespace tandem::reply {

std::string JsonMender::mend(std::string_view piece) {
  std::string out;
  for (const char letter : piece) {
    if (quote_ == 0) {
      add_outside_string(letter, out);
    } else if (held_.empty() || !add_to_escape(letter, out)) {
      add_to_string(letter, out);
    }
  }
  return out;
}

std::string JsonMender::finish() {
  std::string held = std::exchange(held_, {});
  if (held == "True") return "true";
  if (held == "False") return "false";
  return held == "None" ? "null" : held;
}

void JsonMender::add_outside_string(char letter, std::string& out) {
  const bool is_letter = std::isalpha(static_cast<unsigned char>(letter)) != 0;
  const bool after_comma = held_.starts_with(',');
  if (after_comma ? kBlanks.find(letter) != kBlanks.npos : is_letter) {
    held_ += letter;
    return;
  }
  if (after_comma && (letter == '}' || letter == ']' || letter == ')')) held_.erase(0, 1);
  out += finish();
  if (is_letter || letter == ',') {
    held_ = letter;
  } else if (letter == '"' || letter == '\'') {
    quote_ = letter;
    out += '"';
  } else if (letter == '(' || letter == ')') {
    out += letter == '(' ? '[' : ']';
  } else {
    out += letter;
  }
}

void JsonMender::add_to_string(char letter, std::string& out) {
  if (letter == '\\') {
    held_ = letter;
  } else if (letter == quote_) {
    quote_ = 0;
    out += '"';
  } else if (letter == '"' || static_cast<unsigned char>(letter) < ' ') {
    const std::string quoted = to_json_string({&letter, 1});
    out.append(quoted, 1, quoted.size() - 2);
  } else {
    out += letter;
  }
}

bool JsonMender::add_to_escape(char letter, std::string& out) {
  constexpr std::string_view kShortEscapes = "\"\\/bfnrt";
  const bool is_python = quote_ == '\'';
  const bool is_first = held_.size() == 1;
  if (is_first && is_python && letter == '\'') {
    held_.clear();
    out += letter;
    return true;
  }
  const bool has_digits = is_first ? letter == 'u' || (is_python && letter == 'x')
                                   : std::isxdigit(static_cast<unsigned char>(letter)) != 0;
  const bool is_short = is_first && kShortEscapes.find(letter) != kShortEscapes.npos;
  if (!has_digits && !is_short) {
    out += '\\' + std::exchange(held_, {});
    return false;
  }
  held_ += letter;
  if (held_.size() == 4 && held_[1] == 'x') held_.replace(1, 1, "u00");
  if (!has_digits || held_.size() == 6) out += std::exchange(held_, {});
  return true;
}

std::string mended_json(std::string_view text) {
  JsonMender mender;
  const std::string start = mender.mend(text);
  return start + mender.finish();
}

}  // namespace tandem::reply
