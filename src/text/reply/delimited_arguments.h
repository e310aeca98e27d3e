#pragma once

#include <string>
#include <string_view>

namespace tandem::reply {

// Turns an object in Gemma 4's notation into JSON, piece by piece. Its keys are bare, and its
// strings stand unescaped between two delimiters. Quoted strings and bare words are read too.
class DelimitedArguments {
 public:
  explicit DelimitedArguments(std::string_view delimiter = {}) : delimiter_(delimiter) {}

  // Takes from `text`, which starts at the object's brace, all whose meaning is settled.
  std::string read(std::string_view& text, bool is_last);
  bool ended() const { return ended_; }

 private:
  // These return whether to go on.
  bool read_string(std::string_view& text, bool is_last, std::string& json);
  bool read_token(std::string_view& text, bool is_last, std::string& json);
  bool read_word(std::string_view& text, bool is_last, std::string& json);
  void add_value(std::string_view value, std::string& json);

  std::string_view delimiter_;
  std::string brackets_;  // those that are open
  bool in_string_ = false;
  bool expects_key_ = false;
  bool owes_comma_ = false;  // unless a bracket closes first
  bool ended_ = false;
};

// Whether that notation can write this key without delimiters.
bool is_bare_key(std::string_view key);

}  // namespace tandem::reply
