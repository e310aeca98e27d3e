#include "text/reply/delimited_arguments.h"

#include <utility>

#include "text/reply/json_mender.h"
#include "text/reply/scanning.h"
#include "text/reply/tool_set.h"

namespace tandem::reply {
namespace {

// By its spelling alone, since a JSON parser refuses numbers that no double holds.
bool is_json_number(std::string_view word) {
  const auto take_one_of = [&](std::string_view letters) {
    const bool is_there = !word.empty() && letters.find(word.front()) != letters.npos;
    word.remove_prefix(is_there ? 1 : 0);
    return is_there;
  };
  const auto take_digits = [&] {
    const std::size_t count = std::min(word.find_first_not_of("0123456789"), word.size());
    word.remove_prefix(count);
    return count > 0;
  };
  take_one_of("-");
  if (!take_one_of("0") && !take_digits()) return false;
  if (take_one_of(".") && !take_digits()) return false;
  if (!take_one_of("eE")) return word.empty();
  take_one_of("+-");
  return take_digits() && word.empty();
}

std::string json_of_word(std::string_view word) {
  std::string json = mended_json(word);
  const bool is_constant = json == "true" || json == "false" || json == "null";
  return is_constant || is_json_number(json) ? json : to_json_string(word);
}

}  // namespace

std::string DelimitedArguments::read(std::string_view& text, bool is_last) {
  std::string json;
  while (!ended_ &&
         (in_string_ ? read_string(text, is_last, json) : read_token(text, is_last, json))) {
  }
  return json;
}

void DelimitedArguments::add_value(std::string_view value, std::string& json) {
  if (std::exchange(owes_comma_, false)) json += ',';
  json += value;
}

bool DelimitedArguments::read_string(std::string_view& text, bool is_last, std::string& json) {
  const auto [at, marker] = find_marker(text, {&delimiter_, 1});
  const std::size_t size = is_last && marker.empty() ? text.size() : at;
  const std::string quoted = to_json_string(text.substr(0, size));
  in_string_ = marker.empty();
  json.append(quoted, 1, quoted.size() - (in_string_ ? 2 : 1));
  text.remove_prefix(size + marker.size());
  return !in_string_;
}

bool DelimitedArguments::read_token(std::string_view& text, bool is_last, std::string& json) {
  Cursor cursor{text};
  in_string_ = cursor.take(delimiter_);
  text = cursor.rest;
  if (cursor.starved) return false;
  if (in_string_) {
    add_value("\"", json);
    return true;
  }
  const char sign = text.front();
  if (sign == '<') {
    // The model has left out a bracket, and gone on to its markup.
    ended_ = true;
    return false;
  }
  if (sign == '{' || sign == '[') {
    add_value(text.substr(0, 1), json);
    brackets_ += sign;
  } else if (sign == '}' || sign == ']') {
    json += sign;
    brackets_.pop_back();
    ended_ = brackets_.empty();
  } else if (sign == ':') {
    json += sign;
  } else if (sign != ',') {
    return read_word(text, is_last, json);
  }
  owes_comma_ = sign == ',';
  expects_key_ = (sign == '{' || sign == ',') && brackets_.back() == '{';
  text.remove_prefix(1);
  return true;
}

bool DelimitedArguments::read_word(std::string_view& text, bool is_last, std::string& json) {
  if (Cursor cursor{text}; cursor.sees_string()) {
    const std::string_view literal = cursor.take_json();
    if (cursor.starved && !is_last) return false;
    add_value(mended_json(literal), json);
    text = cursor.rest;
    return true;
  }
  const std::size_t size = text.find_first_of(expects_key_ ? ":}<" : ",}]<");
  if (size == text.npos && !is_last) return false;
  const std::string_view word = without_trailing_blanks(text.substr(0, size));
  add_value(expects_key_ ? to_json_string(word) : json_of_word(word), json);
  text.remove_prefix(word.size());
  return true;
}

bool is_bare_key(std::string_view key) {
  return !key.empty() && key.find_first_of(":,{}[]<\"'") == key.npos &&
         without_leading_blanks(without_trailing_blanks(key)) == key;
}

}  // namespace tandem::reply
