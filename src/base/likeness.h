#pragma once

#include <string_view>

namespace tandem {

// 1 for names that differ only in case and punctuation, less by their edit distance, and 0 for
// those that share under half of their letters.
double name_likeness(std::string_view one, std::string_view other);

}  // namespace tandem
