#include "grammar/call_rules.h"

#include <utility>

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

// One of CallFormat::headers.
Symbols spell_header(std::string_view header, const std::string& name, Rule id) {
  constexpr std::string_view kBlanksToFill[] = {"{name}", "{id}"};
  Symbols symbols;
  std::string text;
  while (true) {
    const auto [at, blank] = reply::find_marker(header, kBlanksToFill);
    if (blank.empty()) break;
    text += header.substr(0, at);
    header.remove_prefix(at + blank.size());
    if (blank == kBlanksToFill[0]) {
      text += name;
    } else {
      symbols.insert(symbols.end(), {std::exchange(text, {}), id});
    }
  }
  symbols.emplace_back(text.append(header));
  return symbols;
}

Rule write_call(const AllowedCalls& calls, std::span<const Rule> arguments, RuleSet& rules,
                DfaRules& automata) {
  const CallFormat& format = *calls.format;
  const CallSyntax& syntax = format.syntax;
  // XML without arguments has one line break where those with arguments have two.
  Choices closings = {{syntax.after_arguments}};
  if (format.has_xml_arguments)
    closings.push_back({std::string(reply::without_leading_blanks(syntax.after_arguments))});
  const Rule closing = rules.add(std::move(closings));
  const Rule id = format.id_pattern.empty()
                      ? rules.add({})
                      : automata.write(automaton_of(format.id_pattern, rules.budget()), {});
  Choices choices;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& name = calls.tools[i].name;
    Choices headers;
    for (const std::string_view header : format.headers)
      headers.push_back(spell_header(header, name, id));
    if (headers.empty()) headers = {{syntax.before_name + name + syntax.after_name}};
    for (Symbols& symbols : headers) {
      symbols.insert(symbols.end(), {arguments[i], closing});
      choices.push_back(std::move(symbols));
    }
  }
  return rules.add(std::move(choices));
}

// An answer, or calls with or without a preamble.
Rule with_messages_of_prose(Rule calls, const Channels& channels, RuleSet& rules,
                            DfaRules& automata) {
  const std::string end(channels.end);
  const Rule prose = automata.write(text_without({&end, 1}, rules.budget()), {});
  const Rule calls_behind = rules.add({{channels.between_messages(), calls}});
  // One header for both keeps the grammar from following the prose twice.
  if (channels.answer_header == channels.preamble_header) {
    const Rule rest = rules.add({{channels.after_answer}, {calls_behind}});
    return rules.add({{channels.answer_header, prose, rest}, {calls}});
  }
  return rules.add({{channels.answer_header, prose, channels.after_answer},
                    {channels.preamble_header, prose, calls_behind},
                    {calls}});
}

}  // namespace

Rule write_calls(const AllowedCalls& calls, std::span<const Rule> arguments, RuleSet& rules,
                 DfaRules& automata) {
  const CallFormat& format = *calls.format;
  const CallSyntax& syntax = format.syntax;
  const Rule call = write_call(calls, arguments, rules, automata);
  const bool several = calls.parallel && !format.one_call_a_turn;
  const Rule more = rules.repeat(rules.add({{syntax.between_calls, call}}), 0,
                                 several ? std::nullopt : std::optional(0));
  Choices openings = {{syntax.before_calls}};
  if (!format.other_before_calls.empty()) openings.push_back({format.other_before_calls});
  const Rule whole = rules.add({{rules.add(std::move(openings)), call, more, syntax.after_calls}});
  if (!calls.allows_prose) return whole;
  if (format.channels) return with_messages_of_prose(whole, *format.channels, rules, automata);
  const Rule prose = automata.write(text_without(call_starts(calls), rules.budget()), {});
  return rules.add({{prose, rules.add({{whole}, {}})}});
}

}  // namespace tandem::grammar
