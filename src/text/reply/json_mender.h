#pragma once

#include <string>
#include <string_view>

namespace tandem::reply {

// Turns what models write for JSON into JSON, piece by piece: Python's quotes, constants and
// tuples, a comma before a closing bracket, a line break in a string, and a backslash that starts
// no escape, as in \d. Valid JSON stays as it is.
class JsonMender {
 public:
  // It holds back the few bytes whose meaning depends on the next.
  std::string mend(std::string_view piece);
  // Gives those, once no more will come.
  std::string finish();

 private:
  void add_outside_string(char letter, std::string& out);
  void add_to_string(char letter, std::string& out);
  // Returns whether `letter` was part of the escape.
  bool add_to_escape(char letter, std::string& out);

  char quote_ = 0;    // of the open string
  std::string held_;  // an escape, a word, or a comma with its blanks
};

std::string mended_json(std::string_view text);

}  // namespace tandem::reply
