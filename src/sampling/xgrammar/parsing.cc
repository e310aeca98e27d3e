#include "sampling/xgrammar/parsing.h"

#include <utility>

#include "base/error.h"
#include "sampling/constraint.h"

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
  for (const GrammarSource& source : rules.grammars) choices.push_back(parse(source));
  const auto answer = choices.size() == 1 ? choices.front() : xgrammar::Grammar::Union(choices);
  if (rules.thinking == Thinking::kNever) return answer;
  return xgrammar::Grammar::Concat({reasoning(rules.thinking), answer});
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
