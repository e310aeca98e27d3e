#include "grammar/compile.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/field_error.h"
#include "grammar/automata/nfa.h"
#include "grammar/call_rules.h"
#include "grammar/ebnf/gbnf.h"
#include "grammar/schema/document.h"
#include "grammar/schema/schema_rules.h"

namespace tandem {
namespace grammar {
namespace {

constexpr std::int64_t kAttemptSteps = 40'000'000;
// XGrammar cannot be interrupted, and takes about a second and 150 MB for this much.
constexpr std::size_t kMostGrammarBytes = 2 << 20;

// A regex is all of its grammar, so it may have more states than one string of a schema.
constexpr int kRegexRoom = 2;

// A source that is too large for one is tried with the next.
struct Effort {
  Detail detail;
  bool enforces_lax_tools = true;
};
constexpr Effort kEfforts[] = {
    {{8192, 1024}}, {{8192, 128}}, {{512, 16}}, {{64, 1}}, {{512, 16}, false}};

FieldError without_match(const std::string& param) {
  return field_error(
      param, fmt::format("matches nothing, or nothing of at most {} bytes", kMostForcedBytes));
}

Layout layout_of(const CallFormat& format) {
  if (format.has_xml_arguments) return Layout::kXmlArguments;
  return format.string_delimiter.empty() ? Layout::kArguments : Layout::kDelimitedArguments;
}

class Compilation {
 public:
  Compilation(const Effort& effort, const CallFormat& format, Budget& budget)
      : effort_(effort),
        limits_{effort.detail.states, budget},
        schemas_(rules_, automata_, effort.detail, format) {}

  CompiledGrammar run(const GrammarSource& source) && {
    Choices outputs;
    std::vector<std::pair<Rule, std::string>> must_match;
    if (source.answer) {
      const Channels* channels = source.channels;
      const std::string ending(channels != nullptr ? channels->after_answer : "");
      const Rule body = answer(*source.answer, ending);
      must_match.emplace_back(body, source.answer->param);
      outputs.push_back(channels != nullptr ? Symbols{channels->answer_header, body}
                                            : Symbols{body});
    }
    if (source.calls) outputs.push_back({calls(*source.calls, must_match)});
    const Rule root = rules_.add(std::move(outputs));
    const std::vector<bool> has_match = rules_.have_matches();
    for (const auto& [rule, param] : must_match) {
      if (!has_match[rule.index]) throw without_match(param);
    }
    std::optional<std::string> ebnf = rules_.print(root);
    if (!ebnf || ebnf->size() > kMostGrammarBytes) throw TooLarge();
    return {std::move(*ebnf), std::move(checks_)};
  }

 private:
  Rule answer(const AnswerFormat& format, const std::string& ending) {
    const auto ended = [&](Rule rule) {
      return ending.empty() ? rule : rules_.add({{rule, ending}});
    };
    if (format.kind == AnswerFormat::kJsonSchema) {
      const SchemaRule written =
          schemas_.write(read(format.value, format.param, false), Layout::kAnswer);
      if (!written.is_exact) checks_.answer_schema = documents_.back();
      return ended(written.rule);
    }
    if (format.kind == AnswerFormat::kChoice) {
      Choices choices;
      for (const Json& text : *format.value)
        choices.push_back({text.get_ref<const std::string&>()});
      return ended(rules_.add(std::move(choices)));
    }
    const auto& text = format.value->get_ref<const std::string&>();
    try {
      return format.kind == AnswerFormat::kRegex ? regex(text, ending)
                                                 : ended(read_gbnf(text, rules_));
    } catch (const TooLarge&) {
      throw;
    } catch (const Error& error) {
      throw field_error(format.param, "is not valid: " + shortened(error.what()));
    }
  }

  Rule regex(const std::string& text, const std::string& ending) {
    const Setting setting{.ending = ending, .ends_output = ending.empty()};
    const Regex whole = anchored(parse_regex(text, limits_.budget, true));
    const auto rules_of = [&](auto make) -> std::optional<Rule> {
      const DfaLimits roomy{kRegexRoom * limits_.states, limits_.budget};
      const auto automaton = try_to_build(
          roomy, [&](const DfaLimits& own) { return (Nfa(whole, own.budget).*make)(own); });
      if (!automaton) return std::nullopt;
      return automata_.write(*automaton, setting);
    };
    std::optional<Rule> rule = rules_of(&Nfa::determinized);
    if (!rule) rule = rules_of(&Nfa::without_empty_edges);
    if (rule && is_regular(whole)) return *rule;
    checks_.answer_pattern = std::make_shared<const Pattern>(whole, limits_);
    if (rule) return *rule;
    return automata_.write(checks_.answer_pattern->automaton().value_or(any_text()), setting);
  }

  Rule calls(const AllowedCalls& allowed, std::vector<std::pair<Rule, std::string>>& must_match) {
    const Layout layout = layout_of(*allowed.format);
    std::vector<Rule> arguments;
    for (const CallableTool& tool : allowed.tools) {
      if (tool.strict) {
        const SchemaRule written = schemas_.write(read(tool.parameters, tool.param, false), layout);
        if (!written.is_exact) checks_.tool_schemas.emplace(tool.name, documents_.back());
        arguments.push_back(must_match.emplace_back(written.rule, tool.param).first);
      } else {
        arguments.push_back(lax_arguments(tool, layout));
      }
    }
    const std::vector<bool> has_match = rules_.have_matches();
    for (Rule& rule : arguments) {
      if (!has_match[rule.index]) rule = any_arguments(layout);
    }
    return write_calls(allowed, arguments, rules_, automata_);
  }

  Rule lax_arguments(const CallableTool& tool, Layout layout) {
    if (!effort_.enforces_lax_tools) return any_arguments(layout);
    try {
      return schemas_.write(read(tool.parameters, tool.param, true), layout).rule;
    } catch (const FieldError&) {
      return any_arguments(layout);
    }
  }

  Rule any_arguments(Layout layout) {
    if (!any_arguments_) {
      const auto schema = std::make_shared<const Json>(Json{{"additionalProperties", true}});
      any_arguments_ = schemas_.write(read(schema, "", false), layout).rule;
    }
    return *any_arguments_;
  }

  const Schema& read(const std::shared_ptr<const Json>& json, const std::string& param,
                     bool lenient) {
    return documents_
        .emplace_back(std::make_shared<const SchemaDocument>(json, param, lenient, limits_))
        ->root();
  }

  const Effort& effort_;
  DfaLimits limits_;
  std::vector<std::shared_ptr<const SchemaDocument>> documents_;
  RuleSet rules_{limits_.budget};
  DfaRules automata_{rules_};
  SchemaRules schemas_;
  std::optional<Rule> any_arguments_;
  OutputChecks checks_;
};

}  // namespace
}  // namespace grammar

std::optional<CompiledGrammar> compile_grammar(const GrammarSource& source,
                                               const std::function<bool()>& should_stop) {
  const CallFormat& format = source.calls ? *source.calls->format : call_formats::hermes();
  for (const grammar::Effort& effort : grammar::kEfforts) {
    if (!effort.enforces_lax_tools && !source.calls) continue;
    try {
      grammar::Budget budget(grammar::kAttemptSteps, should_stop);
      return grammar::Compilation(effort, format, budget).run(source);
    } catch (const grammar::TooLarge&) {
      continue;
    } catch (const grammar::Interrupted&) {
      return std::nullopt;
    }
  }
  throw field_error(
      source.answer ? source.answer->param : source.calls.value_or(AllowedCalls()).param,
      fmt::format(
          "would take too long to compile, or give a grammar of over {} MiB. Make it smaller",
          grammar::kMostGrammarBytes >> 20));
}

}  // namespace tandem
