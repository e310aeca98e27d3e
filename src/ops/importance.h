#pragma once

#include <vector>

#include "ops/host.h"
#include "ops/matrix.h"

namespace tandem {

// Each input's expected square, up to a common factor, if the norm's own inputs were noise. It is
// padded to whole groups, and empty without a norm. Every machine gives the same result.
std::vector<float> guess_importance(Host& host, const InputHints& hints);

}  // namespace tandem
