#include "grammar/call_rules.h"

#include "grammar/automata/pattern.h"

namespace tandem::grammar {
namespace {

// What prose must not hold, since the parser would take it for a call.
std::vector<std::string> call_starts(const AllowedCalls& calls) {
  const CallFormat& format = *calls.format;
  std::vector<std::string> starts(format.openers.begin(), format.openers.end());
  if (!format.has_unmarked_calls) return starts;
  // JSON that names no tool is prose.
  std::erase(starts, "{");
  starts.emplace_back(R"({"type": "function")");
  for (const CallableTool& tool : calls.tools)
    starts.push_back(format.syntax.before_name + tool.name + '"');
  return starts;
}

}  // namespace

Rule write_calls(const AllowedCalls& calls, std::span<const Rule> arguments, RuleSet& rules,
                 DfaRules& automata) {
  const CallFormat& format = *calls.format;
  const CallSyntax& syntax = format.syntax;
  // XML without arguments has one line break where those with arguments have two.
  Choices closings = {{syntax.after_arguments}};
  if (format.has_xml_arguments)
    closings.push_back({std::string(reply::without_leading_blanks(syntax.after_arguments))});
  const Rule closing = rules.add(std::move(closings));
  Choices choices;
  for (std::size_t i = 0; i < arguments.size(); ++i)
    choices.push_back(
        {syntax.before_name + calls.tools[i].name + syntax.after_name, arguments[i], closing});
  const Rule call = rules.add(std::move(choices));
  const bool several = calls.parallel && !format.one_call_a_turn;
  const Rule more = rules.repeat(rules.add({{syntax.between_calls, call}}), 0,
                                 several ? std::nullopt : std::optional(0));
  Choices openings = {{syntax.before_calls}};
  if (!format.other_before_calls.empty()) openings.push_back({format.other_before_calls});
  const Rule whole = rules.add({{rules.add(std::move(openings)), call, more, syntax.after_calls}});
  if (!calls.allows_prose) return whole;
  const Rule prose = automata.write(text_without(call_starts(calls), rules.budget()), {});
  return rules.add({{prose, rules.add({{whole}, {}})}});
}

}  // namespace tandem::grammar
