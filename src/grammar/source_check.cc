#include "grammar/source_check.h"

#include "base/field_error.h"
#include "grammar/constraint.h"

namespace tandem {

void require_usable(const GrammarSource& grammar, const std::string& param, bool strict) {
  constexpr std::size_t kMostGrammarBytes = 256 << 10;
  if (grammar.text.size() > kMostGrammarBytes) {
    throw field_error(param, fmt::format("makes a grammar of {} bytes, over the limit of {}",
                                         grammar.text.size(), kMostGrammarBytes));
  }
  std::vector<std::string> ignored;
  try {
    ignored = check_grammar(grammar);
  } catch (const Error& error) {
    throw field_error(param, "is not valid: " + shortened(error.what()));
  }
  for (const std::string& warning : ignored) {
    // Pydantic writes its tagged unions so, and their tags keep the choices apart.
    if (strict && warning.find("oneOf") == warning.npos)
      throw field_error(param, "cannot be enforced: " + shortened(warning));
  }
}

}  // namespace tandem
