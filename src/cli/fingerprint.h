#pragma once

#include <string>

#include "cli/loaded_model.h"

namespace tandem {

// The part of system_fingerprint that follows the version: every option that can change a request's
// output, and none that only changes its speed.
std::string variant_of(const ModelFlags& flags, const ApiLimits& limits, const LoadedModel& loaded);

}  // namespace tandem
