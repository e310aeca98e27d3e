#include "grammar/output_checks.h"

#include <nlohmann/json.hpp>

#include "base/field_error.h"
#include "grammar/schema/document.h"
#include "grammar/schema/validator.h"

namespace tandem {
namespace {

constexpr std::int64_t kCheckSteps = 30'000'000;
constexpr int kMostOutputDepth = 256;

// `find_fault(budget)` continues a sentence that starts with `subject`, or gives an empty text.
std::optional<std::string> run_check(std::string_view subject, std::string_view output,
                                     const auto& find_fault) {
  std::string fault;
  try {
    grammar::Budget budget(kCheckSteps);
    fault = find_fault(budget);
  } catch (const grammar::TooLarge&) {
    fault = "is too large or too deep to be checked";
  }
  if (fault.empty()) return std::nullopt;
  return fmt::format("{} {}. Ask for it in the prompt, or try again. The model wrote: {}", subject,
                     fault, shortened(output));
}

std::optional<std::string> check_json(std::string_view subject, std::string_view text,
                                      const grammar::SchemaDocument& schema) {
  return run_check(subject, text, [&](grammar::Budget& budget) -> std::string {
    std::vector<std::set<std::string>> keys;  // of the open objects
    bool repeats_key = false;
    const auto watch = [&](int depth, Json::parse_event_t event, Json& part) {
      if (depth > kMostOutputDepth) throw grammar::TooLarge();
      if (event == Json::parse_event_t::object_start) keys.emplace_back();
      if (event == Json::parse_event_t::object_end) keys.pop_back();
      if (event == Json::parse_event_t::key)
        repeats_key |= !keys.back().insert(part.get<std::string>()).second;
      return true;
    };
    const Json value = Json::parse(text, watch, false);
    if (value.is_discarded()) return "is no JSON";
    if (repeats_key) return "has a key twice, so that a reader would lose a value";
    grammar::Validator validator(budget);
    if (validator.accepts(schema.root(), value)) return "";
    return fmt::format("breaks '{}' in its schema, which is checked only once it is finished",
                       validator.broken_keyword());
  });
}

}  // namespace

std::size_t OutputChecks::bytes() const {
  std::size_t bytes =
      (answer_schema ? answer_schema->bytes() : 0) + (answer_pattern ? answer_pattern->bytes() : 0);
  for (const auto& [tool, schema] : tool_schemas) bytes += schema->bytes();
  return bytes;
}

std::optional<std::string> OutputChecks::fault_in_answer(std::string_view text) const {
  if (answer_schema) return check_json("the reply", text, *answer_schema);
  if (!answer_pattern) return std::nullopt;
  return run_check("the reply", text, [&](grammar::Budget& budget) {
    return answer_pattern->matches(text, budget)
               ? ""
               : "breaks a part of its regex that is checked only once it is finished";
  });
}

std::optional<std::string> OutputChecks::fault_in_call(const std::string& tool,
                                                       std::string_view arguments) const {
  const auto schema = tool_schemas.find(tool);
  if (schema == tool_schemas.end()) return std::nullopt;
  return check_json(fmt::format("the call of '{}'", tool), arguments, *schema->second);
}

}  // namespace tandem
