#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace tandem {

namespace grammar {
class Pattern;
class SchemaDocument;
}  // namespace grammar

// What a grammar leaves to be checked once an output is finished. Each check takes about a second
// at most, and gives the fault, if there is one, as a message for the client.
struct OutputChecks {
  std::shared_ptr<const grammar::SchemaDocument> answer_schema;
  std::shared_ptr<const grammar::Pattern> answer_pattern;
  std::map<std::string, std::shared_ptr<const grammar::SchemaDocument>> tool_schemas;

  bool empty() const { return !answer_schema && !answer_pattern && tool_schemas.empty(); }
  std::size_t bytes() const;  // about, and without the JSON
  std::optional<std::string> fault_in_answer(std::string_view text) const;
  std::optional<std::string> fault_in_call(const std::string& tool,
                                           std::string_view arguments) const;
};

}  // namespace tandem
