#pragma once

// Reading text of which only the start has arrived.

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tandem::reply {

inline constexpr std::string_view kBlanks = " \t\r\n";

inline std::string_view without_leading_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

inline std::string_view without_trailing_blanks(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

struct Sighting {
  std::size_t at;           // the text's size if there is none
  std::string_view marker;  // empty unless all of it is there
};

// The first place where a marker starts, or may turn out to.
inline Sighting find_marker(std::string_view text, std::span<const std::string_view> markers) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    for (const std::string_view marker : markers) {
      if (text.substr(at).starts_with(marker)) return {at, marker};
      if (marker.starts_with(text.substr(at))) return {at};
    }
  }
  return {text.size()};
}

// Finds the end of a JSON object, array or string, piece by piece. Python's quotes count too.
class JsonScanner {
 public:
  explicit JsonScanner(int depth = 0) : depth_(depth) {}

  // Returns how much of `text` belongs to the value.
  std::size_t take(std::string_view text) {
    std::size_t size = 0;
    for (; size < text.size() && !ended_; ++size) {
      const char letter = text[size];
      if (quote_ != 0) {
        if (!escaped_ && letter == quote_) quote_ = 0;
        escaped_ = !escaped_ && letter == '\\';
      } else if (letter == '<' || letter == '`') {
        // No JSON has these: the model has left out a bracket, and gone on to its markup.
        ended_ = true;
        break;
      } else {
        if (letter == '"' || letter == '\'') quote_ = letter;
        depth_ += (letter == '{' || letter == '[') - (letter == '}' || letter == ']');
      }
      ended_ = depth_ <= 0 && quote_ == 0;
    }
    return size;
  }

  bool ended() const { return ended_; }

 private:
  int depth_;
  char quote_ = 0;  // of the open string
  bool escaped_ = false;
  bool ended_ = false;
};

// Once it is starved, more text could have changed an answer, and none of them counts.
struct Cursor {
  std::string_view rest;
  bool starved = false;

  // These skip blanks first.
  bool sees(std::string_view literal) {
    rest = without_leading_blanks(rest);
    starved |= rest.size() < literal.size() && literal.starts_with(rest);
    return rest.starts_with(literal);
  }
  bool sees_string() { return sees("\"") || sees("'"); }
  bool take(std::string_view literal) {
    if (!sees(literal)) return false;
    rest.remove_prefix(literal.size());
    return true;
  }

  // A name on one line, and the `end` behind it.
  std::optional<std::string_view> take_name(std::string_view end) {
    constexpr std::size_t kLongest = 256;
    rest = without_leading_blanks(rest);
    const auto [at, marker] = find_marker(rest.substr(0, kLongest), {&end, 1});
    const std::string_view name = without_trailing_blanks(rest.substr(0, at));
    if (name.find('\n') != name.npos) return std::nullopt;
    starved |= marker.empty() && rest.size() < kLongest;
    if (marker.empty() || name.empty()) return std::nullopt;
    rest.remove_prefix(at + marker.size());
    return name;
  }

  std::string_view take_json() {
    const bool nested = sees("{") || sees("[") || sees_string();
    JsonScanner scanner;
    const std::size_t size =
        nested ? scanner.take(rest) : std::min(rest.find_first_of(",}] \n"), rest.size());
    starved |= nested ? !scanner.ended() : size == rest.size();
    const std::string_view value = rest.substr(0, size);
    rest.remove_prefix(size);
    return value;
  }
};

}  // namespace tandem::reply
