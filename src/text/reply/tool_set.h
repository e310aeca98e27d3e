#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/json.h"

namespace tandem {

// What a schema allows a parameter to be. Qwen's XML has no types, so they follow from this.
struct ParameterType {
  enum Bit {
    kString = 1,
    kNumber = 2,
    kBoolean = 4,
    kNull = 8,
    kArray = 16,
    kObject = 32,
    kAny = 63
  };

  int bits = kAny;
  bool exact = false;              // a string that blanks around it would spoil
  std::size_t longest = SIZE_MAX;  // of a string, in characters

  bool is_free_text() const { return bits == kString && !exact && longest == SIZE_MAX; }
  // Where the markup says whether it is a string. If the schema disagrees, the schema wins.
  ParameterType told(bool is_string) const;
  // Whatever fits no other type becomes a string.
  std::string to_json(std::string_view text) const;
};

// The tools of a request, as far as reading their calls depends on them.
class ToolSet {
 public:
  // An array in OpenAI's form, of tools with names.
  explicit ToolSet(const Json& tools);

  bool has(const std::string& tool) const { return tools_.contains(tool); }
  bool has_parameter(const std::string& tool, const std::string& parameter) const;
  ParameterType type_of(const std::string& tool, const std::string& parameter) const;
  // The tool that has a parameter for each key of this JSON object. Empty unless there is just one.
  std::string only_tool_taking(std::string_view arguments) const;

 private:
  std::map<std::string, std::map<std::string, ParameterType>> tools_;
};

std::string to_json_string(std::string_view text);
// Empty unless `json` is a string.
std::string from_json_string(std::string_view json);

}  // namespace tandem
