#pragma once

#include "cli/syntax/syntax.h"

namespace tandem {

// tandem(1), in roff.
std::string write_man_page(const std::vector<CommandSyntax>& commands);

}  // namespace tandem
