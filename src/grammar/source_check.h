#pragma once

#include <string>

#include "grammar/rules.h"

namespace tandem {

// Throws a FieldError that names `param` if the grammar is malformed or too large, or, if `strict`,
// if output under it might not be valid.
void require_usable(const GrammarSource& grammar, const std::string& param, bool strict);

}  // namespace tandem
