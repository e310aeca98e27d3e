#pragma once

#include <string>

namespace tandem {

// Whether XGrammar keeps the matches of a schema's `pattern` from breaking their JSON string. It
// does not if they all need an escape. Throws an Error if the pattern is malformed.
bool fits_json_string(const std::string& pattern);

}  // namespace tandem
