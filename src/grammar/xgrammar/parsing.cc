#include "grammar/xgrammar/parsing.h"

#include "base/error.h"

namespace tandem {
namespace {

xgrammar::Grammar parse_tag(const std::string& format) {
  auto parsed = xgrammar::Grammar::FromStructuralTag(
      fmt::format(R"({{"type": "structural_tag", "format": {}}})", format));
  if (auto* grammar = std::get_if<xgrammar::Grammar>(&parsed)) return *grammar;
  throw Error(std::visit([](const auto& error) { return std::string(error.what()); },
                         std::get<xgrammar::StructuralTagError>(parsed)));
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
  auto answer = xgrammar::Grammar::FromEBNF(rules.grammar);
  if (rules.thinking == Thinking::kNever) return answer;
  return xgrammar::Grammar::Concat({reasoning(rules.thinking), answer});
}

}  // namespace tandem

// It is built to log through these two.
namespace xgrammar {

[[noreturn]] void LogFatalImpl(const std::string& /*file*/, int /*line*/,
                               const std::string& message) {
  throw tandem::Error(message);
}

void LogMessageImpl(const std::string& /*file*/, int /*line*/, int /*level*/,
                    const std::string& /*message*/) {}

}  // namespace xgrammar
