#pragma once

#include "cli/syntax/syntax.h"

namespace tandem {

// `shell` is bash, zsh or fish.
std::string write_completions(const std::vector<CommandSyntax>& commands, std::string_view shell);

}  // namespace tandem
