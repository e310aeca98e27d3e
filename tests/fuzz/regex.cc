// The input is a regular expression, or a grammar in GBNF.

#include "fuzz/grammar_target.h"
#include "grammar/automata/pattern.h"
#include "text/utf8.h"

namespace tandem {

void fuzz(std::string_view input) {
  if (!is_valid_utf8(input)) return;
  const bool is_gbnf = input.starts_with("root");
  const auto output =
      random_output(is_gbnf ? AnswerFormat::kGbnf : AnswerFormat::kRegex, input, input.size());
  if (!output || is_gbnf) return;
  grammar::Budget budget(1'000'000);
  const grammar::Regex regex = grammar::anchored(grammar::parse_regex(input, budget, true));
  require(!grammar::is_regular(regex) ||
          grammar::BacktrackingMatcher(regex).finds(*output, budget));
}

}  // namespace tandem
