#include "grammar/xgrammar/parsing.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "grammar/constraint.h"
#include "grammar/xgrammar/json_pattern.h"

namespace tandem {
namespace {

// XGrammar tells of what it ignores only through its log.
std::vector<std::string>& warnings_of_this_thread() {
  thread_local std::vector<std::string> warnings;
  return warnings;
}

xgrammar::Grammar parse_tag(const std::string& format) {
  auto parsed = xgrammar::Grammar::FromStructuralTag(
      fmt::format(R"({{"type": "structural_tag", "format": {}}})", format));
  if (auto* grammar = std::get_if<xgrammar::Grammar>(&parsed)) return *grammar;
  throw Error(std::visit([](const auto& error) { return std::string(error.what()); },
                         std::get<xgrammar::StructuralTagError>(parsed)));
}

xgrammar::Grammar parse(const GrammarSource& source) {
  try {
    if (source.kind == GrammarSource::kRegex) return xgrammar::Grammar::FromRegex(source.text);
    if (source.kind == GrammarSource::kStructuralTag) return parse_tag(source.text);
    // One layout, on one line: blanks cost tokens, and small models get lost in them.
    return xgrammar::Grammar::FromJSONSchema(source.text, false, std::nullopt, {{", ", ": "}});
  } catch (const std::exception& error) {
    throw Error(error.what());
  }
}

// XGrammar lets control characters into strings with a length, which makes them no JSON.
xgrammar::Grammar parse_mended(const GrammarSource& source) {
  // A negated class, as ranges: quote, backslash, and then CR and LF, or all control characters.
  constexpr std::string_view kLax = "1,34,34,92,92,13,13,10,10";
  constexpr std::string_view kTight = "1,34,34,92,92,0,9,10,31";
  xgrammar::Grammar grammar = parse(source);
  if (source.kind == GrammarSource::kRegex || source.text.find("Length") == source.text.npos)
    return grammar;
  std::string text = grammar.SerializeJSON();
  for (std::size_t at = 0; (at = text.find(kLax, at)) != text.npos;)
    text.replace(at, kLax.size(), kTight);
  return std::get<xgrammar::Grammar>(xgrammar::Grammar::DeserializeJSON(text));
}

xgrammar::Grammar reasoning(Thinking start) {
  const std::string rest = fmt::format(
      R"({{"type": "any_text", "excludes": ["{0}"]}}, {{"type": "const_string", "value": "{0}"}},
         {{"type": "regex", "pattern": "\\n{{0,2}}"}})",
      kThinkClose);
  if (start == Thinking::kOpen)
    return parse_tag(fmt::format(R"({{"type": "sequence", "elements": [{}]}})", rest));
  return parse_tag(fmt::format(R"({{"type": "optional", "content": {{"type": "sequence",
      "elements": [{{"type": "const_string", "value": "{}"}}, {}]}}}})",
                               kThinkOpen, rest));
}

}  // namespace

xgrammar::Grammar parse_grammar(const Rules& rules) {
  std::vector<xgrammar::Grammar> choices;
  choices.reserve(rules.grammars.size());
  for (const GrammarSource& source : rules.grammars) choices.push_back(parse_mended(source));
  auto answer = choices.size() == 1 ? choices.front() : xgrammar::Grammar::Union(choices);
  if (rules.thinking == Thinking::kNever) return answer;
  return xgrammar::Grammar::Concat({reasoning(rules.thinking), answer});
}

bool fits_json_string(const std::string& pattern) {
  const nlohmann::json schema = {{"type", "string"}, {"pattern", pattern}};
  const std::string rules = parse({GrammarSource::kJsonSchema, schema.dump()}).ToString();
  return rules.find(", json_string=true)") != rules.npos;
}

std::vector<std::string> check_grammar(const GrammarSource& source) {
  warnings_of_this_thread().clear();
  parse(source);
  return std::exchange(warnings_of_this_thread(), {});
}

}  // namespace tandem

// It is built to log through these two.
namespace xgrammar {

[[noreturn]] void LogFatalImpl(const std::string& /*file*/, int /*line*/,
                               const std::string& message) {
  throw tandem::Error(message);
}

void LogMessageImpl(const std::string& /*file*/, int /*line*/, int /*level*/,
                    const std::string& message) {
  constexpr std::size_t kMostKept = 64;
  auto& warnings = tandem::warnings_of_this_thread();
  if (warnings.size() < kMostKept && std::ranges::count(warnings, message) == 0)
    warnings.push_back(message);
}

}  // namespace xgrammar
