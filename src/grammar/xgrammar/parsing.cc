#include "grammar/xgrammar/parsing.h"

#include "base/error.h"
#include "text/reply/tool_set.h"

namespace tandem {
namespace {

xgrammar::Grammar parse_tag(const std::string& format) {
  auto parsed = xgrammar::Grammar::FromStructuralTag(
      fmt::format(R"({{"type": "structural_tag", "format": {}}})", format));
  if (auto* grammar = std::get_if<xgrammar::Grammar>(&parsed)) return *grammar;
  throw Error(std::visit([](const auto& error) { return std::string(error.what()); },
                         std::get<xgrammar::StructuralTagError>(parsed)));
}

std::string constant_tag(std::string_view text) {
  return fmt::format(R"({{"type": "const_string", "value": {}}})", to_json_string(text));
}

std::string sequence_tag(std::string_view elements) {
  return fmt::format(R"({{"type": "sequence", "elements": [{}]}})", elements);
}

xgrammar::Grammar reasoning(Thinking start, const ReasoningTags& tags) {
  std::string rest =
      fmt::format(R"({{"type": "any_text", "excludes": [{}]}}, {})", to_json_string(tags.close),
                  constant_tag(tags.close + tags.after_close));
  if (tags.after_close.empty()) rest += R"(, {"type": "regex", "pattern": "\\n{0,2}"})";
  if (start == Thinking::kOpen) return parse_tag(sequence_tag(rest));
  const std::string optional =
      fmt::format(R"({{"type": "optional", "content": {}}})",
                  sequence_tag(constant_tag(tags.before_open + tags.open) + ", " + rest));
  return parse_tag(tags.lead.empty() ? optional
                                     : sequence_tag(constant_tag(tags.lead) + ", " + optional));
}

}  // namespace

xgrammar::Grammar parse_grammar(const Rules& rules) {
  auto answer = xgrammar::Grammar::FromEBNF(rules.grammar);
  if (rules.thinking == Thinking::kNever) return answer;
  return xgrammar::Grammar::Concat({reasoning(rules.thinking, rules.reasoning_tags), answer});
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
